_base_ = "01_yolov5s.py"

model = dict(
    backbone=dict(downsampler=dict(type="SPD"), pooling=dict(type="SPPAUG")), neck=dict(downsampler=dict(type="SPD"))
)
