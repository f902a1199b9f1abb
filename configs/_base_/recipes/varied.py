# A long run with other scales, turns, colours, blur and glare, for a model that must work away from its own data.
# On that data itself the variation costs accuracy, so most canvases and the last epochs go without it.
_base_ = "adaptive.py"

train_cfg = dict(max_epochs=80, val_interval=20)

train_dataloader = dict(
    sampler=dict(
        varied_share=0.35,
        plain_share=0.15,
        scale_range=(0.5, 1.8),
        transpose=0.5,
        tint=1.0,
        blur_share=0.15,
        glare_share=0.15,
    )
)

default_hooks = dict(ema=dict(decay=0.9995, ramp_updates=2000))
