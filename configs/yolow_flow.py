# YOLOW with its paper's recipe.
_base_ = ["_base_/models/yolow.py", "_base_/datasets/flow.py", "_base_/recipes/yolow.py"]
