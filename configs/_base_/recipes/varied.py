# A longer run with other scales, turns, colours, blur and glare, for a model that must work away from its own data.
# On that data itself the variation costs accuracy, so most canvases and the last epochs go without it.
_base_ = "adaptive.py"

train_cfg = dict(max_epochs=28, val_interval=14)

train_dataloader = dict(
    sampler=dict(
        object_share=0.75,
        varied_share=0.3,
        plain_share=0.25,
        scale_range=(0.5, 1.8),
        transpose=0.5,
        tint=1.0,
        blur_share=0.15,
        glare_share=0.15,
    )
)

optim_wrapper = dict(optimizer=dict(weight_decay=0.15))
