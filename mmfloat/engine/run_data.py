"""The data that a config's run trains or is scored on."""

from pathlib import Path

from mmengine import Config

from mmfloat.datasets.labels import LabelledData
from mmfloat.datasets.reading import read_data
from mmfloat.errors import UserError
from mmfloat.inference.model_file import ModelInfo


def data_for_training(cfg: Config) -> tuple[LabelledData, list[str]]:
    """The data, and the names of the images that were held out of it for validation."""
    data = read_data(**cfg.data)
    for loader in (cfg.train_dataloader, cfg.val_dataloader):
        if not any(len(image.object_boxes) for image in data.split(loader.dataset.split)):
            raise UserError(f"Split '{loader.dataset.split}' of {data.root} has no labelled objects at all.")
    if cfg.get("num_classes") not in (None, len(data.classes)):
        raise UserError(
            f"num_classes is {cfg.num_classes}, but {data.root} has {len(data.classes)}: {', '.join(data.classes)}. "
            "Remove the setting, since classes come from the data."
        )
    return data, []


def data_for_scoring(cfg: Config, info: ModelInfo, model_file: Path) -> LabelledData:
    return read_data(**cfg.data).with_classes_of(info.classes, model_file)
