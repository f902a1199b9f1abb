# IWHR_AI_Lable_Floater_V1: VOC files without a split, which is made 8:1:1.
data = dict(root="data/iwhr", val_share=0.1, test_share=0.1)
img_scale = 640
