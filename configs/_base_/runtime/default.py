_base_ = "inference.py"

runner_type = "FloatRunner"
randomness = dict(seed=3407)

train_dataloader = dict(dataset=dict(type="FloatDataset", split="train"), num_workers=8)
val_dataloader = dict(dataset=dict(type="FloatDataset", split="val"), num_workers=2)
val_evaluator = dict(type="FloatMetric")
train_cfg = dict(type="FloatTrainLoop")

# All of mmfloat's hooks are here, by name, so that setting custom_hooks removes none of them.
default_hooks = dict(
    logger=dict(type="ProgressHook"),
    param_scheduler=dict(type="RateScheduleHook"),
    drop_path=dict(type="DropPathHook", start=0.1, end=0.0),
    ema=dict(type="WeightAverageHook"),
    first_batches=dict(type="FirstBatchesHook"),
    results=dict(type="ResultsHook"),
    int8=dict(type="Int8Hook"),
)
