# The control that the paper lacks: YOLOv8n with only the stride-4 level added.
_base_ = ["../../_base_/models/yolov8n_p2.py", "../../_base_/datasets/floater.py", "../../_base_/recipes/hsh.py"]
