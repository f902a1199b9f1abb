"""Stock configs on the stock runner, MMYOLO's own tools, and what their checkpoints are good for."""

import json
import os
import pickle
import sys
from pathlib import Path

import mmengine
import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector

from mmfloat import Detector
from mmfloat.cli import main
from mmfloat.engine.config.loading import load_model_settings, read_config
from mmfloat.engine.stock import stock_settings
from mmfloat.inference.torch_files import read_torch_file
from mmfloat.models.build import build_detector, with_classes
from mmfloat.ops.boxes import iou
from mmfloat.upstream.configs import CONFIG_ROOT
from tests.engine.test_processes import run
from tests.helpers import QUICK, ROOT, child

SMALL = ["--img-size", "128", "--batch-size", "4", "--cfg-options", "train_dataloader.num_workers=0"]
SMALL += ["val_dataloader.num_workers=0", "test_dataloader.num_workers=0"]
NARROW = [f"model.{part}.widen_factor=0.125" for part in ("backbone", "neck", "bbox_head.head_module")]


@pytest.fixture(scope="module", params=["yolov8_hsh", "yolow"])
def stock_run(request, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    options = ["--data", str(scenes), "--work-dir", str(folder), *SMALL, *NARROW]
    assert main(["train", f"stock/{request.param}", "--epochs", "2", *options]) == 0
    return folder / f"{request.param}.py", folder / "epoch_2.pth"


@pytest.mark.parametrize(("stock", "own"), [("yolov8_hsh", "yolov8_hsh_floater"), ("yolow", "yolow_flow")])
def test_the_stock_configs_hold_the_papers_networks(stock, own):
    def shapes(name):
        model = build_detector(with_classes(load_model_settings(name), 5))
        return {name: tensor.shape for name, tensor in model.state_dict().items()}

    assert shapes(f"stock/{stock}") == shapes(own)
    assert "_base_" not in (CONFIG_ROOT / "stock" / f"{stock}.py").read_text()


def test_a_stock_run_is_scored_and_resumed(cli, stock_run, scenes):
    config, checkpoint = stock_run
    assert (checkpoint.parent / "train_batches.jpg").exists()
    options = "--work-dir", "test", "--out", "found.pkl", "--show-dir", "seen", "--json"
    assert "coco/bbox_mAP" in cli("test", config, checkpoint, "--data", scenes, *options).json
    assert len(list(Path("seen").iterdir())) == len(pickle.loads(Path("found.pkl").read_bytes())) > 1
    assert "--overwrite" in cli("train", config, status=1).err
    cli("train", config, "--work-dir", "more", "--resume", checkpoint, "--epochs", 3)
    before, after = (read_torch_file(path) for path in (checkpoint, Path("more/epoch_3.pth")))
    assert (before["meta"]["iter"], after["meta"]["iter"]) == (6, 9)
    assert "another network" in cli("test", "stock/yolov8_hsh", checkpoint, "--data", scenes, status=1).err
    assert "damaged" not in cli("train", "--data", scenes, "--resume", checkpoint, status=1).err


@pytest.mark.slow
def test_a_stock_checkpoint_detects_as_mmyolo_does_and_exports(cli, stock_run, scenes):
    config, checkpoint = stock_run
    # Square, since MMYOLO pads to a square and mmfloat to a multiple of 32.
    pixels = np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)
    stock = init_detector(str(config), str(checkpoint), device="cpu")
    with torch.no_grad():
        inputs = stock.data_preprocessor({"inputs": [torch.from_numpy(pixels).permute(2, 0, 1)]})["inputs"]
        metas = [{"ori_shape": (128, 128), "scale_factor": (1, 1)}]
        outputs = stock.bbox_head(stock.extract_feat(inputs))
        (expected,) = stock.bbox_head.predict_by_feat(*outputs, batch_img_metas=metas, with_nms=False, rescale=False)
    detector = Detector(checkpoint, backend="torch", score_threshold=0)
    found = detector(pixels[..., ::-1])
    assert detector.classes == list(stock.dataset_meta["classes"]) and detector.info.img_scale == 128
    assert len(found) and found.scores[0] == pytest.approx(expected.scores.max().item(), rel=1e-3)
    assert iou(found.boxes[:20, None], expected.bboxes.numpy().clip(0, 128)).max(1).min() > 0.99
    assert len(inference_detector(stock, str(scenes / "val/generated_val_0000.jpg")).pred_instances)

    assert cli("eval", "--model", checkpoint, "--data", scenes, "--json").json["images"] == 5
    assert "matches PyTorch" in cli("export", checkpoint, "--format", "onnx", "--out", "model.onnx").out
    assert cli("detect", scenes / "val", "--model", "model.onnx", "--json").json["images"] == 5


def test_the_config_in_a_checkpoint_is_never_run(cli, stock_run, scenes):
    stored = read_torch_file(stock_run[1])
    photo, text = scenes / "val/generated_val_0000.jpg", stored["meta"]["cfg"]
    for cfg, status in ((f"import os\nos.mkdir('ran')\n{text}", 0), ("model = __import__('os').mkdir('ran')", 1)):
        torch.save({"state_dict": stored["state_dict"], "meta": {**stored["meta"], "cfg": cfg}}, "odd.pth")
        assert "damaged" not in cli("detect", photo, "--model", "odd.pth", "--backend", "torch", status=status).err
    assert not Path("ran").exists()


@pytest.mark.slow
def test_mmyolos_own_config_trains_on_two_ranks_and_is_scored_by_them(scenes):
    config = "mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py"
    loaders = [f"{name}_dataloader.persistent_workers=False" for name in ("train", "val", "test")]
    options = ("--data", scenes, "--work-dir", "run", *SMALL, *loaders)
    training = run(ROOT / "tools/dist_train.sh", config, 2, *options, "--epochs", 2)
    assert training.returncode == 0, training.stderr[-3000:]
    assert read_torch_file(Path("run/epoch_2.pth"))["meta"]["iter"] == 4  # 12 images, 4 on each rank
    scoring = ("--data", scenes, "--img-size", 128, "--json", "--cfg-options", "model.test_cfg.score_thr=0")
    scored = run(ROOT / "tools/dist_test.sh", config, "run/epoch_2.pth", 2, *scoring)
    assert "coco/bbox_mAP" in json.loads(scored.stdout), scored.stderr[-3000:]


@pytest.mark.parametrize(
    "config", ["yolov5/yolov5_n-p6-v62_syncbn_fast_8xb16-300e_coco.py", "ppyoloe/ppyoloe_plus_s_fast_8xb8-80e_coco.py"]
)
@pytest.mark.slow
def test_networks_with_a_coarser_level_or_another_resize_detect_and_export(cli, config):
    cfg = read_config(f"mmyolo::{config}")
    cfg.model = with_classes(cfg.model, 1)
    meta = {"cfg": cfg.pretty_text, "dataset_meta": {"classes": ("can",)}}
    torch.save({"state_dict": build_detector(cfg.model).state_dict(), "meta": meta}, "stock.pth")
    detector = Detector("stock.pth", backend="onnxruntime", score_threshold=0, tile=True, max_detections=50)
    assert len(detector(np.zeros((96, 160, 3), np.uint8)))
    assert detector.info.img_scale == (1280 if "p6" in config else 640)


def test_every_size_of_a_resized_pipeline_fits_the_network():
    cfg = stock_settings(read_config("mmyolo::yolox/yolox_nano_fast_8xb8-300e_coco.py"), {}, {"img_scale": 128})
    steps = {step["type"]: step for step in cfg.train_dataloader.dataset.pipeline}
    assert (steps["Mosaic"]["img_scale"], steps["mmdet.RandomAffine"]["border"]) == ((224, 224), (-112, -112))


def test_an_option_that_a_stock_config_cannot_follow_is_refused(cli):
    assert "nothing like --minutes" in cli("train", "stock/yolow", "--minutes", 1, status=1).err
    assert "--recipe" in cli("train", "stock/yolow", "--recipe", "crops", status=1).err
    assert "cut it off" in cli("train", "mmyolo::yolox/yolox_s_fast_8xb8-300e_coco.py", "--epochs", 1, status=1).err
    assert "data/flow" in cli("train", "stock/yolow", status=1).err


def test_mmyolos_tools_run_in_a_new_process(scenes):
    config = child(f"data_root = {str(scenes)!r}\nmax_epochs = 1\nimg_scale = 128")
    training = run(
        sys.executable, "-m", "mmfloat", "run", "train", config, "--work-dir", "run", "--cfg-options", *QUICK[5:]
    )
    assert training.returncode == 0, training.stderr[-3000:]
    assert json.loads(Path("run/metrics.json").read_text())["last"]["images"] == 5


def test_test_takes_mmyolos_options_for_predictions_and_pictures(cli, trained, scenes):
    (config,) = trained.glob("*/config.py")
    command = "test", config, trained / "last.safetensors", "--work-dir", "test"
    assert ".pkl" in cli(*command, "--out", "folder", status=1).err
    metrics = cli(*command, "--out", "found.pkl", "--show-dir", "seen", "--json").json
    dumped = pickle.loads(Path("found.pkl").read_bytes())
    assert len(list(Path("seen/pictures").glob("*.jpg"))) == len(dumped) == metrics["images"]
    assert all(each["pred_instances"]["bboxes"].shape[1] == 4 and Path(each["img_path"]).exists() for each in dumped)


def test_mmyolos_tools_score_and_browse(cli, trained, scenes, stock_run):
    config = child(f"data_root = {str(scenes)!r}", "mmfloat::yolov8_hsh_crops.py")
    logged = json.loads((trained / "metrics.json").read_text())["last"]["mAP"]
    assert f" {logged:.3f} |" in cli("run", "test", config, trained / "last.safetensors", "--out", "found.pkl").out
    assert len(mmengine.load("found.pkl")) == 5
    assert "Model Parameters" in cli("run", "get_flops", config, "--shape", 64, 64).out
    cli("run", "browse_dataset", stock_run[0], "--out-dir", "seen", "--not-show", "--show-number", 2)
    assert len(os.listdir("seen")) == 2
    assert "Did you mean 'browse_dataset'" in cli("run", "browse_datset", status=1).err
    Path("fails.py").write_text("import sys, mmcv.ops\nsys.exit(int(sys.argv[1]))")
    cli("run", "fails.py", 3, status=3)
