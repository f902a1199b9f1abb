# Crops that follow the data: sized by its boxes, fair to rare classes, and aimed at the model's false alarms.
_base_ = "crops.py"

# Images whose objects would be tiny or huge at the input size are learnt and scored at a scale that suits them.
tile_scale = "auto"

train_cfg = dict(max_epochs=20, val_interval=10)

train_dataloader = dict(
    batch_size=2,  # canvases
    sampler=dict(
        _delete_=True,
        type="AdaptiveCropSampler",
        crops_per_epoch=14400,
        object_share=0.85,
        min_visible=0.8,
        ignore_cut=True,
    ),
    dataset=dict(pipeline=[dict(type="CanvasFlip", horizontal=0.5, vertical=0.5)]),
)

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.005, weight_decay=0.05))

default_hooks = dict(ema=dict(decay="run"), false_alarms=dict(type="FalseAlarmHook"))
