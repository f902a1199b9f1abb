_base_ = ["../_base_/datasets/flow.py", "../_base_/recipes/yolow.py"]

leaky = dict(type="LeakyReLU", negative_slope=0.1)
model = dict(
    type="FloatDetector",
    backbone=dict(type="YOLOv7Backbone", arch="Tiny", act_cfg=leaky),
    neck=dict(
        type="YOLOv7PAFPN",
        is_tiny_version=True,
        in_channels=[128, 256, 512],
        out_channels=[64, 128, 256],
        block_cfg=dict(type="TinyDownSampleBlock", middle_ratio=0.25),
        upsample_feats_cat_first=False,
        use_repconv_outs=False,
        act_cfg=leaky,
    ),
    bbox_head=dict(
        type="FloatYOLOv7Head", head_module=dict(type="YOLOv7HeadModule", num_classes=80, in_channels=[128, 256, 512])
    ),
    test_cfg=dict(score_thr=0.001, iou_threshold=0.65, max_per_img=300),
)
