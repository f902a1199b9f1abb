_base_ = ["../_base_/datasets/flow.py", "../_base_/recipes/yolow.py"]

size = dict(deepen_factor=0.33, widen_factor=0.5)
model = dict(
    type="FloatDetector",
    backbone=dict(type="YOLOv6EfficientRep", **size),
    neck=dict(type="YOLOv6RepPAFPN", in_channels=[256, 512, 1024], out_channels=[128, 256, 512], **size),
    bbox_head=dict(
        type="FloatYOLOv6Head",
        head_module=dict(type="YOLOv6HeadModule", num_classes=80, in_channels=[128, 256, 512], widen_factor=0.5),
    ),
    train_cfg=dict(
        initial_epoch=4,
        initial_assigner=dict(type="BatchATSSAssigner", num_classes=80),
        assigner=dict(type="BatchTaskAlignedAssigner", num_classes=80),
    ),
    test_cfg=dict(score_thr=0.001, iou_threshold=0.65, max_per_img=300),
)
