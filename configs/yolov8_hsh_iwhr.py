_base_ = ["_base_/models/yolov8_hsh.py", "_base_/datasets/iwhr.py", "_base_/recipes/hsh.py"]
