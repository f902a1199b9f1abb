"""Albumentations in a stock pipeline. MMDetection's wrapper hands it every key of a sample, which it now refuses."""

import importlib.util
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import Albu as _BrokenAlbu  # noqa: F401  (registered first, so that ours replaces it)
from mmdet.registry import TRANSFORMS as MMDET_TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes, autocast_box_type
from mmyolo.registry import TRANSFORMS

from mmfloat.errors import UserError, suggest

# The `bbox_params` of mmdet.Albu that say no more than this wrapper assumes.
_ASSUMED = ("type", "format", "label_fields", "filter_lost_elements")


def _step(library: Any, settings: dict) -> Any:
    options = dict(settings)
    if (name := options.pop("type")) not in vars(library):
        raise UserError(f"Albumentations has no transform '{name}'. {suggest(name, vars(library))}")
    if "transforms" in options:
        options["transforms"] = [_step(library, inner) for inner in options["transforms"]]
    return getattr(library, name)(**options)


@MMDET_TRANSFORMS.register_module(force=True)
@TRANSFORMS.register_module()
class Albu(BaseTransform):
    """`transforms` are Albumentations' own, as dicts with a `type`. `bbox_params` may add filters such as `min_area`.

    It takes the settings of `mmdet.Albu`, which it replaces. `keymap` is for those, and changes nothing.
    """

    def __init__(
        self,
        transforms: list[dict],
        bbox_params: dict | None = None,
        keymap: dict | None = None,
        skip_img_without_anno: bool = False,
    ) -> None:
        if importlib.util.find_spec("albumentations") is None:
            raise UserError("This config's pipeline uses Albumentations. Run 'pip install albumentations'.")
        import albumentations

        filters = {key: value for key, value in (bbox_params or {}).items() if key not in _ASSUMED}
        boxes = albumentations.BboxParams("pascal_voc", ["rows"], clip=True, filter_invalid_bboxes=True, **filters)
        self.steps = albumentations.Compose([_step(albumentations, step) for step in transforms], boxes)
        self.skip_img_without_anno = skip_img_without_anno

    @autocast_box_type()
    def transform(self, results: dict) -> dict | None:
        if len(results.get("gt_masks", ())):
            raise UserError("The Albu step moves only boxes. Put it after the masks are dropped.")
        boxes = results["gt_bboxes"].numpy()
        # The library has a generator of its own, which would be the same in every worker. It expects RGB.
        self.steps.set_random_seed(int(np.random.randint(2**31)))
        changed = self.steps(image=results["img"][..., ::-1].copy(), bboxes=boxes, rows=np.arange(len(boxes)))
        rows = np.asarray(changed["rows"], np.int64)
        if self.skip_img_without_anno and not len(rows):
            return None
        image = np.ascontiguousarray(changed["image"][..., ::-1])
        moved = HorizontalBoxes(np.asarray(changed["bboxes"], np.float32).reshape(-1, 4))
        kept = {key: results[key][rows] for key in ("gt_bboxes_labels", "gt_ignore_flags") if key in results}
        return results | kept | {"img": image, "img_shape": image.shape[:2], "gt_bboxes": moved}
