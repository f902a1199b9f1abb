# FloW-Img: the folder that holds training/ and test/. Its makers' 60:40 split has no third part.
data = dict(root="data/flow", validate_on_test=True, val_share=0.4)
img_scale = 640
