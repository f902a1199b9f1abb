_base_ = "01_yolov5s.py"

model = dict(backbone=dict(block="C2f", downsampler=dict(type="SPD")), neck=dict(downsampler=dict(type="SPD")))
