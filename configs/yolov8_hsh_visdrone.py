_base_ = ["_base_/models/yolov8_hsh.py", "_base_/datasets/visdrone.py", "_base_/recipes/hsh.py"]
