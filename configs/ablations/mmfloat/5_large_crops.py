# Crops of 192 px instead of 96, on as many pixels.
_base_ = "1_mmfloat_n.py"

train_dataloader = dict(
    sampler=dict(
        _delete_=True,
        type="CropSampler",
        crops_per_epoch=3600,
        grid=2,
        object_share=0.85,
        min_visible=0.8,
        ignore_cut=True,
    )
)
