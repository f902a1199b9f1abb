_base_ = "1_mmfloat_n.py"

train_dataloader = dict(sampler=dict(false_alarm_share=0))
