# The HSH paper's recipe: YOLOv8's 2024 defaults at batch 8.
_base_ = "../runtime/default.py"

train_cfg = dict(max_epochs=300, val_interval=1)

train_dataloader = dict(
    batch_size=8,
    # The last 10 epochs go without mosaics.
    sampler=dict(type="MosaicSampler", scale_range=(0.5, 1.5), translate=0.1, min_box_size=2),
    dataset=dict(
        pipeline=[
            dict(type="CanvasFlip", horizontal=0.5, vertical=0.0),
            dict(type="CanvasHSV", gains=(0.015, 0.7, 0.4)),
        ]
    ),
)

optim_wrapper = dict(
    type="SummingOptimWrapper",
    # AdamW at 0.01 / (4 + classes) for up to 10,000 updates, else Nesterov SGD at 0.01.
    optimizer=dict(type="YOLOv8Auto", weight_decay=5e-4),
    nominal_batch_size=64,
    clip_grad=dict(max_norm=10.0),
)

default_hooks = dict(
    param_scheduler=dict(warmup_epochs=3, min_warmup_iters=100, final_ratio=0.01),
    ema=dict(decay=0.9999, ramp_updates=2000),
    results=dict(patience=100),
)
