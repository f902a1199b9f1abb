# Each other row takes one choice of this back.
_base_ = "../../mmfloat_n.py"
