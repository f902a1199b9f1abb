# YOLOv8n with a fourth level at stride 4.
_base_ = "yolov8n.py"

model = dict(
    backbone=dict(out_indices=(1, 2, 3, 4)),
    neck=dict(in_channels=[128, 256, 512, 1024]),
    bbox_head=dict(head_module=dict(in_channels=[128, 256, 512, 1024], featmap_strides=[4, 8, 16, 32])),
)
