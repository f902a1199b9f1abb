_base_ = "01_yolov5s.py"

model = dict(backbone=dict(block="C2f"))
