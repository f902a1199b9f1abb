_base_ = ["../_base_/models/yolov8n.py", "../_base_/datasets/floater.py", "../_base_/recipes/hsh.py"]

model = dict(
    backbone=dict(deepen_factor=1.0, widen_factor=1.0, last_stage_out_channels=512),
    neck=dict(deepen_factor=1.0, widen_factor=1.0, in_channels=[256, 512, 512]),
    bbox_head=dict(head_module=dict(widen_factor=1.0, in_channels=[256, 512, 512])),
)
