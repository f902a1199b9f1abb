_base_ = "../../yolov8_hsh_floater.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="CIoULoss")))
