# YOLOv8-HSH trained on object-centred crops: minutes on a laptop.
_base_ = ["_base_/models/yolov8_hsh.py", "_base_/datasets/floater.py", "_base_/recipes/crops.py"]
