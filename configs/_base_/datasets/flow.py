# FloW-Img: boat-level views of bottles.
data = dict(root="data/flow")
img_scale = 640
