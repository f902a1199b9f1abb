_base_ = "1_mmfloat_n.py"

levels = [32, 64, 96, 128]
model = dict(neck=dict(in_channels=levels), bbox_head=dict(in_channels=levels, strides=[4, 8, 16, 32]))
