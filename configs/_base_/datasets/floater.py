# --data replaces the root. The classes come from the data.
data = dict(root="data/floater")
# The long side of an image as the network sees it.
img_scale = 1024
