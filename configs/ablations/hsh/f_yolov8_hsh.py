_base_ = "../../yolov8_hsh_floater.py"
