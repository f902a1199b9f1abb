_base_ = "../../yolow_flow.py"
