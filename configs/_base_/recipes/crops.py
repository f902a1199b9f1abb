# Nearly all of a frame is empty water, so train on small crops around the objects. Scoring is on whole frames.
_base_ = "../runtime/default.py"

train_cfg = dict(max_epochs=30, val_interval=10)

train_dataloader = dict(
    batch_size=2,  # canvases of 2 x 2 crops
    sampler=dict(type="CropSampler", crops_per_epoch=800, grid=2, object_share=0.75, min_visible=0.4),
    dataset=dict(pipeline=[dict(type="CanvasFlip", horizontal=0.5, vertical=0.0)]),
)

optim_wrapper = dict(
    type="SummingOptimWrapper",
    optimizer=dict(type="AdamW", lr=0.003, weight_decay=0.01),
    clip_grad=dict(max_norm=10.0),
)

default_hooks = dict(
    param_scheduler=dict(warmup_share=0.05, final_ratio=0.02, by_epoch=False),
    ema=dict(decay=0.99, ramp_updates=200),
)

# What a short run needs from whichever of these the model contains. The runner fills them in.
component_defaults = dict(
    HorBlock_G=dict(layer_scale=0.1),
    NeighbourhoodAssigner=dict(min_box_size=8),
    WIoULoss=dict(momentum="run"),
)
