_base_ = ["../_base_/models/yolov8n.py", "../_base_/datasets/flow.py", "../_base_/recipes/yolow.py"]

model = dict(
    backbone=dict(widen_factor=0.5),
    neck=dict(widen_factor=0.5),
    bbox_head=dict(head_module=dict(num_classes=80, widen_factor=0.5)),
)
