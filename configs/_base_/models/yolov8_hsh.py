_base_ = "yolov8n_p2.py"

model = dict(
    backbone=dict(blocks=["C3", dict(type="HorBlock_G"), "C3", dict(type="HorBlock_G")]),
    neck=dict(attention=dict(type="SSAM")),
    bbox_head=dict(loss_bbox=dict(type="WIoULoss")),
)
