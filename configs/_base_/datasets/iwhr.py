# IWHR_AI_Lable_Floater_V1: shore-based cameras.
data = dict(root="data/iwhr")
img_scale = 640
