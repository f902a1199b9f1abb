# YOLOv8n. Training replaces num_classes with the data's; 5 is the HSH paper's.
model = dict(
    type="FloatDetector",
    backbone=dict(
        type="HSHBackbone",
        blocks=["C2f", "C2f", "C2f", "C2f"],
        out_indices=(2, 3, 4),
        deepen_factor=0.33,
        widen_factor=0.25,
    ),
    neck=dict(type="HSHNeck", in_channels=[256, 512, 1024], deepen_factor=0.33, widen_factor=0.25),
    bbox_head=dict(
        type="FloatYOLOv8Head",
        head_module=dict(
            type="YOLOv8HeadModule",
            num_classes=5,
            in_channels=[256, 512, 1024],
            widen_factor=0.25,
            featmap_strides=[8, 16, 32],
            reg_max=16,
        ),
        loss_bbox=dict(type="CIoULoss", loss_weight=7.5),
        loss_cls_weight=0.5,
        loss_dfl_weight=1.5,
    ),
    train_cfg=dict(assigner=dict(type="NeighbourhoodAssigner", topk=10, alpha=0.5, beta=6.0)),
    test_cfg=dict(score_thr=0.001, iou_threshold=0.7, max_per_img=300),
)
