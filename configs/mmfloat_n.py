# The recommended detector: minutes on a laptop.
_base_ = ["_base_/models/mmfloat_n.py", "_base_/datasets/floater.py", "_base_/recipes/adaptive.py"]
