# The shipped weights: mmfloat_n on one river's labels, litter on land, photos without litter, and pasted cut-outs.
# The model card says where the folders in data/ come from, and which weights this starts from.
_base_ = "mmfloat_n.py"

# Too small at these scales, or no plastic.
ignored = dict.fromkeys(["Cigarette", "Pop tab", "Broken glass", "Unlabeled litter", "Food waste"], "ignored")
data = dict(
    root="data/jakarta",
    weight=5,
    rename={"*": "plastic"},
    others=[
        # The cut-outs are from these photos, so none of them could be scored fairly.
        dict(root="data/taco", weight=3, scale=[0.2, 0.4, 0.7], rename=ignored, val_share=0),
        dict(root="data/reva", weight=1, scale=0.625, loose_boxes=True, val_share=0),
    ],
    negatives=[dict(root="data/backgrounds", weight=3, val_share=0.1)],
)
# About the side of a square of a bottle's or a bag's area. These photos have no tags to tell it.
object_metres = 0.18

variations = [
    dict(type="CanvasTranspose", prob=0.5),
    dict(type="CanvasRipples", prob=0.15),
    dict(type="PasteCutouts", folder="data/cutouts", count=4, decoys=8, vividness=6),
    dict(type="CanvasTwigs", prob=0.15),
    dict(type="CanvasGlare", prob=0.1),
    dict(type="CanvasMotionBlur", prob=0.1),
    dict(type="CanvasTint", strength=1.0),
    dict(type="CanvasJpeg", prob=0.4),
]
train_dataloader = dict(
    batch_size=4,
    sampler=dict(
        crops_per_epoch=9600,
        object_share=0.75,
        min_box_size=3,
        max_canvas=384,
        varied_share=0.65,
        scale_range=(0.55, 1.7),
    ),
    dataset=dict(
        pipeline=[
            dict(type="CanvasFlip", horizontal=0.5, vertical=0.5),
            dict(type="OnVariedCanvases", transforms=variations),
        ]
    ),
)
train_cfg = dict(max_epochs=220, val_interval=55)
optim_wrapper = dict(optimizer=dict(lr=0.004, weight_decay=0.1))
default_hooks = dict(false_alarms=dict(pixel_share=0.2))
