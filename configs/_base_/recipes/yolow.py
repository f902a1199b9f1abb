# The YOLOW paper's recipe: YOLOv5's defaults at batch 20.
_base_ = "hsh.py"

train_dataloader = dict(batch_size=20, sampler=dict(plain_epochs=0))
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.01, momentum=0.937, nesterov=True))
default_hooks = dict(param_scheduler=dict(warmup_bias_lr=0.1))
