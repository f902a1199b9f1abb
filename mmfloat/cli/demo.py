"""Train, score and draw on generated water scenes, and count a generated clip. Needs no download."""

import argparse
from pathlib import Path

from mmfloat.cli.common import Result, add_device, positive, unused_folder
from mmfloat.errors import UserError
from mmfloat.files import require_empty

SCENES = {"train": 240, "val": 41}
CROPS_PER_EPOCH = 4800
NOTICE = "These scenes are generated: the scores show that training works, not how accurate mmfloat is on real water."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="a new folder (default: work_dirs/demo)")
    parser.add_argument("--epochs", type=positive, default=6, metavar="N", help="default: %(default)s")
    parser.add_argument("--scenes-only", type=Path, metavar="DIR", help="only write the scenes, as a COCO data set")
    parser.add_argument("--clip-only", type=Path, metavar="FILE", help="only write the clip, as an MP4 file")
    add_device(parser)


def run(args: argparse.Namespace) -> Result:
    from mmfloat.datasets.scenes import write_clip, write_scenes

    print(NOTICE, flush=True)
    if args.clip_only:
        if args.clip_only.exists():
            raise UserError(f"{args.clip_only} exists. Give --clip-only a new name.")
        return Result(f"Wrote {args.clip_only}, in which {write_clip(args.clip_only)} objects pass the middle.")
    if args.scenes_only:
        write_scenes(args.scenes_only, SCENES)
        return Result(f"Wrote {sum(SCENES.values())} generated scenes to {args.scenes_only}.")

    from mmfloat.engine.config.loading import load_config
    from mmfloat.engine.runner import FloatRunner
    from mmfloat.inference.detector import Detector
    from mmfloat.transport import run_count

    folder = args.work_dir or unused_folder(Path("work_dirs", "demo"))
    require_empty(folder, "--work-dir")
    write_scenes(folder / "scenes", SCENES)
    settings = {
        "data.root": str(folder / "scenes"),
        "work_dir": str(folder),
        "device": args.device or "auto",
        "img_scale": 512,
        "train_cfg.max_epochs": args.epochs,
        "train_cfg.val_interval": 1,
        "train_dataloader.sampler.crops_per_epoch": CROPS_PER_EPOCH,
    }
    FloatRunner.from_cfg(load_config("mmfloat_n", settings)).train()
    passing = write_clip(folder / "clip.mp4")
    # For so few frames, converting the model would take longer than it saves.
    detector = Detector(folder / "last.safetensors", backend="torch", device=args.device or "auto")
    counted = run_count(folder / "clip.mp4", folder / "count", detector=detector, video=True).summary()["total"]
    return Result(
        f"See {folder / 'predictions.jpg'} for what it found and missed.\n"
        f"It counted {counted} of the {passing} objects that pass in {folder / 'clip.mp4'}: "
        f"see {folder / 'count' / 'report.html'}.\n{NOTICE}"
    )
