# A longer run with other scales, turns, colours, blur and glare, for a model that must work away from its own data.
# On that data itself the variation costs accuracy, so most canvases and the last epochs go without it.
_base_ = "adaptive.py"

train_cfg = dict(max_epochs=28, val_interval=14)

variations = [
    dict(type="CanvasTranspose", prob=0.5),
    dict(type="CanvasGlare", prob=0.15),
    dict(type="CanvasMotionBlur", prob=0.15),
    dict(type="CanvasTint", strength=1.0),
]
train_dataloader = dict(
    sampler=dict(object_share=0.75, varied_share=0.3, plain_share=0.25, scale_range=(0.5, 1.8)),
    dataset=dict(
        pipeline=[
            dict(type="CanvasFlip", horizontal=0.5, vertical=0.5),
            dict(type="OnVariedCanvases", transforms=variations),
        ]
    ),
)

optim_wrapper = dict(optimizer=dict(weight_decay=0.15))
