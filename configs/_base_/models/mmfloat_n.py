# mmfloat's own small network. Training replaces num_classes with the data's.
widths = [32, 64, 96, 128]

model = dict(
    type="FloatDetector",
    backbone=dict(type="PlainBackbone", stem_width=16, widths=widths, depths=[1, 2, 2, 2]),
    neck=dict(type="TopDownNeck", in_channels=widths[1:]),
    bbox_head=dict(
        type="LightHead",
        num_classes=1,
        in_channels=widths[1:],
        strides=[8, 16, 32],
        loss_bbox=dict(type="CIoULoss", loss_weight=2.5),
        loss_cls_weight=0.5,
    ),
    train_cfg=dict(assigner=dict(type="NeighbourhoodAssigner", topk=10, alpha=0.5, beta=3.0, min_box_size=12)),
    test_cfg=dict(score_thr=0.001, iou_threshold=0.55, vote_iou=0.6, max_per_img=300),
)
