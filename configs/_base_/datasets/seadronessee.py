# SeaDronesSee Object Detection v2: the folder that holds annotations/ and images/.
data = dict(root="data/seadronessee")
img_scale = 640
