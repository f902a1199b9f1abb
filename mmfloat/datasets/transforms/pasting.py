"""Pasting cut-outs onto training canvases, so that litter is seen on water and ground where nobody labelled any."""

import math
from dataclasses import dataclass, replace

import numpy as np
from mmyolo.registry import TRANSFORMS
from torch import Tensor

from mmfloat.datasets.transforms.base import CanvasTransform, Draw, Sample
from mmfloat.datasets.transforms.cutouts import made_up_decoy, read_cutouts, smooth_noise
from mmfloat.errors import UserError
from mmfloat.media.names import fold
from mmfloat.ops.boxes import intersection
from mmfloat.upstream.opencv import import_opencv

MADE_UP_DECOYS, PLACES_TRIED = 400, 6
# A cut-out that is enlarged by more would be told by its blur.
MAX_ENLARGEMENT = 2.5


def _turned(cutout: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    """At a long side of about `side`, as floats with alpha from 0 to 1, and with room around it for its shadow."""
    cv2 = import_opencv()
    scale = side / max(cutout.shape[:2])
    size_wh = np.maximum(np.multiply(cutout.shape[1::-1], scale) * rng.uniform(0.75, 1, 2), 2).round().astype(int)
    small = cv2.resize(cutout, size_wh, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    small = small[:, :: rng.choice([1, -1])].astype(np.float32) / np.array([1, 1, 1, 255], np.float32)
    small[..., :3] *= small[..., 3:]
    room = int(np.hypot(*size_wh) * 1.2) + 6
    turn = cv2.getRotationMatrix2D(((size_wh - 1) / 2).tolist(), rng.uniform(0, 360), 1)
    turn[:, 2] += (room - size_wh) / 2
    return cv2.warpAffine(small, turn, (room, room))


def _box_of(alpha: np.ndarray) -> np.ndarray | None:
    x, y, width, height = import_opencv().boundingRect((alpha > 0.4).astype(np.uint8))
    return np.array([x, y, x + width, y + height], float) if min(width, height) >= 3 else None


def _afloat(patch: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """What shows of it above a waterline, as from a low boat, and its rippled reflection."""
    line = int(box[3] - rng.uniform(0.1, 0.45) * (box[3] - box[1]))
    above, mirrored = patch.copy(), np.zeros_like(patch)
    above[line:] = 0
    rows = min(line, len(patch) - line)
    fading = np.linspace(rng.uniform(0.15, 0.6), 0, rows) * rng.uniform(0.5, 1, rows)
    mirrored[line : line + rows] = patch[line - rows : line][::-1] * fading[:, None, None]
    return above, mirrored


def _weathered(patch: np.ndarray, ground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bleached, soiled with the colour of its `ground`, lit like that, and as soft as a distant object."""
    colour, alpha = patch[..., :3], patch[..., 3:]
    light = (ground.mean() / 120 + 0.05) ** 0.35 * math.exp(rng.uniform(-0.2, 0.35))
    colour = colour + (alpha * rng.uniform(170, 245) - colour) * 0.7 * rng.random() ** 2
    colour = np.minimum(colour * light, alpha * 255)
    soiled = colour + (alpha * ground - colour) * 0.4 * rng.random() ** 2
    return _softened(np.dstack([soiled, alpha]).astype(np.float32), rng)


@TRANSFORMS.register_module()
@dataclass
class PasteCutouts(CanvasTransform):
    """Pastes about `count` of the transparent PNGs in `folder` onto each canvas, away from its objects.

    A cut-out's class is the name of the folder that it lies in, or the data's only one. Long sides are from the first
    of `sides` to the last, mostly near the middle one. A share `afloat` is cut by a waterline and mirrored below it,
    and a share `covered` is partly hidden. `decoys` are pasted the same way without a label, so that a pasted edge
    gives nothing away: made-up stones, leaves, sticks and foam, and other ground in a cut-out's shape.
    """

    folder: str
    count: float = 4.0
    decoys: float = 3.0
    sides: tuple[float, float, float] = (8, 22, 220)
    afloat: float = 0.2
    covered: float = 0.2

    def __post_init__(self) -> None:
        self._cutouts, rng = read_cutouts(self.folder), np.random.default_rng(0)
        self._decoys = [made_up_decoy(rng) for _ in range(MADE_UP_DECOYS if self.decoys else 0)]

    def _label(self, name: str, draw: Draw) -> int:
        names = [fold(each) for each in draw.classes]
        if len(names) > 1 and fold(name) not in names:
            raise UserError(
                f"{self.folder} has cut-outs in '{name}', which is none of the classes {list(draw.classes)}."
            )
        return names.index(fold(name)) if len(names) > 1 else 0

    def _decoy(self, canvas: Tensor, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shape = self._cutouts[rng.integers(len(self._cutouts))][1]
        if rng.random() < 0.3 and (place := _free_place(canvas, shape.shape[:2], taken, rng)):
            ground = canvas[:, place[1] : place[1] + shape.shape[0], place[0] : place[0] + shape.shape[1]]
            return np.dstack([ground.permute(1, 2, 0).byte().cpu().numpy(), shape[..., 3]])
        return self._decoys[rng.integers(len(self._decoys))]

    def __call__(self, sample: Sample, draw: Draw) -> Sample:
        rng, canvas = draw.rng, sample.canvas.float()
        taken, boxes, labels = np.concatenate([sample.boxes, sample.ignore_regions]), [], []
        is_litter = [True] * rng.poisson(self.count) + [False] * rng.poisson(self.decoys)
        for litter in rng.permutation(is_litter).tolist():
            name, cutout = (
                self._cutouts[rng.integers(len(self._cutouts))] if litter else ("", self._decoy(canvas, taken, rng))
            )
            if (box := self._paste(canvas, cutout, taken, rng, litter)) is not None:
                taken = np.vstack([taken, box])
                if litter:
                    boxes.append(box)
                    labels.append(self._label(name, draw))
        return replace(
            sample,
            canvas=canvas,
            boxes=np.vstack([sample.boxes, *boxes]),
            labels=np.concatenate([sample.labels, np.array(labels, np.int64)]),
            loose=np.concatenate([sample.loose, np.zeros(len(labels), bool)]),
        )

    def _paste(
        self, canvas: Tensor, cutout: np.ndarray, taken: np.ndarray, rng: np.random.Generator, is_litter: bool
    ) -> np.ndarray | None:
        """Its box on the canvas, if there was room."""
        side = min(math.exp(rng.triangular(*np.log(self.sides))), max(cutout.shape[:2]) * MAX_ENLARGEMENT)
        patch = _turned(cutout, side, rng)
        if (box := _box_of(patch[..., 3])) is None:
            return None
        if rng.random() < self.afloat:
            patch, beneath = _afloat(patch, box, rng)
        else:
            beneath = np.zeros_like(patch)
            shift = (rng.normal(0, 0.04 * side + 0.5, 2)).round().astype(int).clip(-len(patch) // 10, len(patch) // 10)
            beneath[..., 3] = np.roll(patch[..., 3], shift, (0, 1)) * 0.7 * rng.random()
        if rng.random() < self.covered:
            patch = patch * (2 * smooth_noise(rng, patch.shape[:2], side / 4 + 1) + 2).clip(0, 1)[..., None]
        if (box := _box_of(patch[..., 3])) is None:
            return None
        size_hw = int(box[3] - box[1]), int(box[2] - box[0])
        if not (place := _free_place(canvas, size_hw, taken, rng)):
            return None

        left, top = place[0] - int(box[0]), place[1] - int(box[1])
        window = canvas[:, max(top, 0) : top + len(patch), max(left, 0) : left + len(patch)]
        ground = window.mean((1, 2)).cpu().numpy()
        # A decoy keeps its own colours, which are what tell it from litter.
        patch = _weathered(patch, ground, rng) if is_litter else _softened(patch, rng)
        layers = patch + _softened(beneath, rng) * (1 - patch[..., 3:])
        layers = layers[max(-top, 0) :, max(-left, 0) :][: window.shape[1], : window.shape[2]]
        over = canvas.new_tensor(layers).permute(2, 0, 1)
        window.mul_(1 - over[3]).add_(over[:3])
        return box + (left, top) * 2


def _softened(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return import_opencv().GaussianBlur(patch, (0, 0), rng.uniform(0.3, 0.9))


def _free_place(
    canvas: Tensor, size_hw: tuple[int, ...], taken: np.ndarray, rng: np.random.Generator
) -> tuple[int, int] | None:
    """The top left corner of a place that touches none of the boxes `taken`."""
    room = np.subtract(canvas.shape[1:], size_hw)[::-1]
    if room.min() < 0:
        return None
    corners = rng.integers(room + 1, size=(PLACES_TRIED, 2))
    places = np.hstack([corners, corners + size_hw[::-1]])
    free = corners[~intersection(places[:, None].astype(float), taken).any(1)]
    return (int(free[0, 0]), int(free[0, 1])) if len(free) else None
