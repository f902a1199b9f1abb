# What init_detector, DetInferencer and SAHI read from a config.
custom_imports = dict(imports=["mmfloat.engine"])
default_scope = "mmyolo"
visualizer = dict(type="mmdet.DetLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")])

# The model resizes or tiles an image itself, as it was trained to. SAHI insists on a step named Resize.
test_dataloader = dict(
    dataset=dict(
        type="mmyolo.FloatDataset",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="Resize", scale_factor=1.0),
            dict(type="mmdet.PackDetInputs", meta_keys=("img_id", "img_path", "ori_shape")),
        ],
    )
)
