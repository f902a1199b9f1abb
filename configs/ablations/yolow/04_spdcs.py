_base_ = "01_yolov5s.py"

model = dict(backbone=dict(downsampler=dict(type="SPDCS")), neck=dict(downsampler=dict(type="SPDCS")))
