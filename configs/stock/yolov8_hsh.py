# YOLOv8-HSH in MMYOLO's own style, with its detector, head, data pipeline and metric.
# It stands alone, and runs on mmengine's own runner. As in any stock config, the variables at the top take effect only
# in this file: edit a copy, or use the options --data, --img-size, --batch-size and --epochs.
custom_imports = dict(imports=["mmfloat.engine"])
default_scope = "mmyolo"

# The layout of 'mmfloat data convert --to coco'.
data_root = "data/floater/"
metainfo = dict(classes=("bottle", "carton", "plastic bag", "drink can", "plastic cup"))
num_classes = len(metainfo["classes"])
img_scale = (1024, 1024)
train_batch_size_per_gpu = 8
max_epochs = 300

size = dict(deepen_factor=0.33, widen_factor=0.25)
channels = [128, 256, 512, 1024]
strides = [4, 8, 16, 32]
model = dict(
    type="YOLODetector",
    data_preprocessor=dict(type="YOLOv5DetDataPreprocessor", mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True),
    backbone=dict(type="HSHBackbone", blocks=["C3", dict(type="HorBlock_G"), "C3", dict(type="HorBlock_G")], **size),
    neck=dict(type="HSHNeck", in_channels=channels, attention=dict(type="SSAM"), **size),
    bbox_head=dict(
        type="YOLOv8Head",
        head_module=dict(
            type="YOLOv8HeadModule",
            num_classes=num_classes,
            in_channels=channels,
            widen_factor=size["widen_factor"],
            featmap_strides=strides,
            reg_max=16,
        ),
        prior_generator=dict(type="mmdet.MlvlPointGenerator", offset=0.5, strides=strides),
        bbox_coder=dict(type="DistancePointBBoxCoder"),
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True, reduction="none", loss_weight=0.5),
        loss_bbox=dict(type="WIoULoss", loss_weight=7.5),
        loss_dfl=dict(type="mmdet.DistributionFocalLoss", reduction="mean", loss_weight=1.5 / 4),
    ),
    train_cfg=dict(
        assigner=dict(
            type="BatchTaskAlignedAssigner",
            num_classes=num_classes,
            use_ciou=True,
            topk=10,
            alpha=0.5,
            beta=6.0,
            eps=1e-9,
        )
    ),
    test_cfg=dict(
        multi_label=True, nms_pre=30000, score_thr=0.001, nms=dict(type="nms", iou_threshold=0.7), max_per_img=300
    ),
)

loading = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_bbox=True)]
affine = dict(
    type="YOLOv5RandomAffine",
    max_rotate_degree=0.0,
    max_shear_degree=0.0,
    scaling_ratio_range=(0.5, 1.5),
    max_aspect_ratio=100,
)
finishing = [
    dict(type="YOLOv5HSVRandomAug"),
    dict(type="mmdet.RandomFlip", prob=0.5),
    dict(type="mmdet.PackDetInputs", meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "flip")),
]
letterbox = [
    dict(type="YOLOv5KeepRatioResize", scale=img_scale),
    dict(type="LetterResize", scale=img_scale, allow_scale_up=False, pad_val=dict(img=114)),
]
train_pipeline = [
    *loading,
    dict(type="Mosaic", img_scale=img_scale, pad_val=114.0, pre_transform=loading),
    dict(affine, border=(-img_scale[0] // 2, -img_scale[1] // 2)),
    *finishing,
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    *letterbox,
    dict(type="LoadAnnotations", with_bbox=True, _scope_="mmdet"),
    dict(
        type="mmdet.PackDetInputs",
        meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "pad_param"),
    ),
]

train_dataloader = dict(
    batch_size=train_batch_size_per_gpu,
    num_workers=4,
    persistent_workers=False,
    sampler=dict(type="DefaultSampler", shuffle=True),
    collate_fn=dict(type="yolov5_collate"),
    dataset=dict(
        type="YOLOv5CocoDataset",
        data_root=data_root,
        metainfo=metainfo,
        ann_file="annotations/instances_train.json",
        data_prefix=dict(img="images/train/"),
        filter_cfg=dict(filter_empty_gt=False),
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    persistent_workers=False,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="YOLOv5CocoDataset",
        data_root=data_root,
        metainfo=metainfo,
        ann_file="annotations/instances_val.json",
        data_prefix=dict(img="images/val/"),
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="mmdet.CocoMetric", ann_file=data_root + "annotations/instances_val.json", metric="bbox")
test_evaluator = val_evaluator

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=max_epochs, val_interval=10)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")

# As in MMYOLO, each batch is an update, where the paper sums to 64 images. MMYOLO's own constructor would leave out
# parameters that are not named weight or bias.
optim_wrapper = dict(
    type="OptimWrapper",
    constructor="ShapeGroupConstructor",
    optimizer=dict(type="AdamW", lr=0.01 / (4 + num_classes), weight_decay=5e-4),
    clip_grad=dict(max_norm=10.0),
)

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50),
    param_scheduler=dict(type="RateScheduleHook", warmup_epochs=3, min_warmup_iters=100, final_ratio=0.01),
    checkpoint=dict(type="CheckpointHook", interval=10, max_keep_ckpts=2),
)
custom_hooks = [
    dict(type="EMAHook", ema_type="ExpMomentumEMA", momentum=0.0001, update_buffers=True, priority=49),
    dict(type="DropPathHook", start=0.1, end=0.0),
    dict(
        type="mmdet.PipelineSwitchHook",
        switch_epoch=max_epochs - 10,
        switch_pipeline=[*loading, *letterbox, affine, *finishing],
    ),
]
visualizer = dict(type="mmdet.DetLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")])
randomness = dict(seed=3407)
