_base_ = "a_yolov8n.py"

model = dict(backbone=dict(blocks=["C3", dict(type="HorBlock_G"), "C3", dict(type="HorBlock_G")]))
