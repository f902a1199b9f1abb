_base_ = "a_yolov8n.py"

model = dict(neck=dict(attention=dict(type="SSAM")))
