_base_ = "1_mmfloat_n.py"

model = dict(test_cfg=dict(vote_iou=None, iou_threshold=0.7))
