_base_ = "a_yolov8n.py"

model = dict(backbone=dict(blocks=["C2f", dict(type="HorBlock_G"), "C2f", dict(type="HorBlock_G")]))
