_base_ = ["_base_/models/yolov8n.py", "_base_/datasets/iwhr.py", "_base_/recipes/hsh.py"]
