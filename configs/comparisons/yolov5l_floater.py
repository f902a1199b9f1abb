_base_ = ["../_base_/models/yolov5s.py", "../_base_/datasets/floater.py", "../_base_/recipes/hsh.py"]

model = dict(
    backbone=dict(deepen_factor=1.0, widen_factor=1.0),
    neck=dict(deepen_factor=1.0, widen_factor=1.0),
    bbox_head=dict(head_module=dict(num_classes=5, widen_factor=1.0)),
)
