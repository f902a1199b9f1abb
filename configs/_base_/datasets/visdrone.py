# VisDrone2019-DET: the folder that holds VisDrone2019-DET-train and VisDrone2019-DET-val.
data = dict(root="data/visdrone")
img_scale = 640
