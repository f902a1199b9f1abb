# mmfloat_n, twice as wide and deeper, with a batch and a length for a GPU.
_base_ = ["_base_/models/mmfloat_n.py", "_base_/datasets/floater.py", "_base_/recipes/varied.py"]

widths = [64, 128, 192, 256]

model = dict(
    backbone=dict(stem_width=32, widths=widths, depths=[2, 3, 3, 2]),
    neck=dict(in_channels=widths[1:]),
    bbox_head=dict(in_channels=widths[1:]),
)
train_dataloader = dict(batch_size=8, sampler=dict(crops_per_epoch=57600))
