_base_ = "1_mmfloat_n.py"

model = dict(backbone=dict(contrast=False))
