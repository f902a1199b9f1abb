# YOLOv8-HSH with its paper's recipe.
_base_ = ["_base_/models/yolov8_hsh.py", "_base_/datasets/floater.py", "_base_/recipes/hsh.py"]
