# YOLOv5s. Training replaces num_classes with the data's; the YOLOW paper's parameter counts are for 80.
model = dict(
    type="FloatDetector",
    backbone=dict(type="YOLOWBackbone", block="C3", deepen_factor=0.33, widen_factor=0.5),
    neck=dict(type="YOLOWNeck", in_channels=[256, 512, 1024], block="C3", deepen_factor=0.33, widen_factor=0.5),
    # MMYOLO's defaults are YOLOv5's: its anchors, and gains of 0.05 for CIoU, 1.0 for objectness and 0.5 for classes.
    bbox_head=dict(
        type="FloatYOLOv5Head",
        head_module=dict(type="YOLOv5HeadModule", num_classes=80, in_channels=[256, 512, 1024], widen_factor=0.5),
    ),
    test_cfg=dict(score_thr=0.001, iou_threshold=0.6, max_per_img=300),
)
