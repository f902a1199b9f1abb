_base_ = "yolov5s.py"

model = dict(
    backbone=dict(block="C2f", downsampler=dict(type="SPDCS"), pooling=dict(type="SPPAUG")),
    neck=dict(downsampler=dict(type="SPDCS")),
)
