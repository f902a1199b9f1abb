# YOLOW trained on object-centred crops.
_base_ = ["_base_/models/yolow.py", "_base_/datasets/floater.py", "_base_/recipes/crops.py"]
