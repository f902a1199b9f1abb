"""Pasting cut-outs onto training canvases, so that litter is seen on water and ground where nobody labelled any."""

import math
from dataclasses import dataclass, replace

import numpy as np
from mmyolo.registry import TRANSFORMS
from torch import Tensor

from mmfloat.datasets.sampling.odds import Odds
from mmfloat.datasets.transforms import patches
from mmfloat.datasets.transforms.base import CanvasTransform, Draw, Sample
from mmfloat.datasets.transforms.cutouts import read_cutouts
from mmfloat.datasets.transforms.decoys import grained, made_up_family, smooth_noise
from mmfloat.errors import UserError
from mmfloat.media.names import fold
from mmfloat.ops.boxes import centres, intersection

DECOY_FAMILIES, PLACES_TRIED, TEXTURES_TRIED = 200, 8, 3
# A cut-out that is enlarged by more would be told by its blur.
MAX_ENLARGEMENT = 2.5
# As shares of a side: litter's longest shadow, and how far apart the members of a family of decoys lie.
LITTER_HEIGHT, FAMILY_SPREAD = 0.08, 1.2
# Bounds the time for a family of large decoys, in pixels along their sides.
FAMILY_LENGTH = 130


@dataclass
class _Scene:
    """A canvas, and the boxes on it that must stay in view."""

    canvas: Tensor
    taken: np.ndarray
    rng: np.random.Generator

    def free_place(self, size_wh: np.ndarray, near: np.ndarray | None = None) -> np.ndarray | None:
        room = self.canvas.shape[:0:-1] - size_wh
        if room.min() < 0:
            return None
        corners = self.rng.integers(room + 1, size=(PLACES_TRIED, 2))
        if near is not None:
            around = self.rng.normal(centres(near) - size_wh / 2, size_wh.max() * FAMILY_SPREAD, corners.shape)
            corners = around.clip(0, room).astype(int)
        places = np.hstack([corners, corners + size_wh]).astype(float)
        free = places[~intersection(places[:, None], self.taken).any(1)]
        return free[0] if len(free) else None

    def texture(self, side: int) -> np.ndarray | None:
        """(side, side, 3) pixels of its ground: the roughest of a few, since most of it is smooth water."""
        places = [self.free_place(np.array([side, side])) for _ in range(TEXTURES_TRIED)]
        corners = [place[:2].astype(int).tolist() for place in places if place is not None]
        windows = [self.canvas[:, top : top + side, left : left + side] for left, top in corners]
        pixels = [window.permute(1, 2, 0).cpu().numpy() for window in windows]
        return max(pixels, key=lambda each: np.median(abs(np.diff(each[::2, ::2, 1]))), default=None)

    def paste(self, patch: np.ndarray, beneath: np.ndarray, near: np.ndarray | None = None) -> np.ndarray | None:
        """Its box on the canvas, if there was room."""
        box = patches.box_of(patch[..., 3])
        if box is None or (place := self.free_place((box[2:] - box[:2]).astype(int), near)) is None:
            return None
        left, top = (place - box)[:2].astype(int).tolist()
        window = self.canvas[:, max(top, 0) : top + len(patch), max(left, 0) : left + len(patch)]
        patch = patches.lit(patch, window.mean((1, 2)).cpu().numpy(), self.rng)
        layers = patches.softened(patch + beneath * (1 - patch[..., 3:]), self.rng)
        layers = layers[max(-top, 0) :, max(-left, 0) :][: window.shape[1], : window.shape[2]]
        over = self.canvas.new_tensor(layers).permute(2, 0, 1)
        window.mul_(1 - over[3]).add_(over[:3])
        return place


@TRANSFORMS.register_module()
@dataclass
class PasteCutouts(CanvasTransform):
    """Pastes about `count` of the transparent PNGs in `folder` onto each canvas, away from its objects.

    A cut-out's class is the name of the folder that it lies in, or the data's only one. Long sides are from the first
    of `sides` to the last, mostly near the middle one. A share `afloat` is cut by a waterline and mirrored below it,
    and a share `covered` is partly hidden. One that is wholly white, blue or strongly coloured is drawn 1 + `vividness`
    times as often as a drab one, which could as well be a stone.

    About `decoys` groups of things that are no litter are pasted the same way, without labels, so that neither a pasted
    edge nor standing out gives litter away: made-up rocks, pebbles, bare ground, leaves, sticks and foam.
    """

    folder: str
    count: float = 4.0
    decoys: float = 3.0
    sides: tuple[float, float, float] = (8, 30, 260)
    afloat: float = 0.2
    covered: float = 0.2
    vividness: float = 0.0

    def __post_init__(self) -> None:
        self._cutouts, rng = read_cutouts(self.folder), np.random.default_rng(0)
        self._odds = Odds(np.array([1 + self.vividness * patches.vividness(each) for _, each in self._cutouts]))
        self._families = [made_up_family(rng) for _ in range(DECOY_FAMILIES if self.decoys else 0)]

    def _label(self, name: str, draw: Draw) -> int:
        names = [fold(each) for each in draw.classes]
        if len(names) > 1 and fold(name) not in names:
            raise UserError(
                f"{self.folder} has cut-outs in '{name}', which is none of the classes {list(draw.classes)}."
            )
        return names.index(fold(name)) if len(names) > 1 else 0

    def _side(self, rng: np.random.Generator) -> float:
        return math.exp(rng.triangular(*np.log(self.sides)))

    def _layers(self, cutout: np.ndarray, side: float, height: float, rng: np.random.Generator) -> list[np.ndarray]:
        """The patch, and its shadow or reflection."""
        side = min(side, max(cutout.shape[:2]) * MAX_ENLARGEMENT)
        patch = patches.turned(cutout, side, rng)
        if rng.random() < self.covered:
            patch *= (2 * smooth_noise(rng, patch.shape[:2], side / 4 + 1) + 2).clip(0, 1)[..., None]
        if rng.random() < self.afloat and (box := patches.box_of(patch[..., 3])) is not None:
            return list(patches.afloat(patch, box, rng))
        return [patch, patches.shadow(patch, side * height * rng.random(), rng)]

    def _paste_decoys(self, scene: _Scene) -> None:
        rng, near = scene.rng, None
        (kind, members), side = self._families[rng.integers(len(self._families))], self._side(rng)
        side = max(side, kind.least_side * rng.uniform(1, 2))
        ground = scene.texture(int(np.clip(side * rng.uniform(0.6, 2), 12, 80))) if rng.random() < kind.grainy else None
        for member in members[: min(rng.geometric(0.55), math.ceil(FAMILY_LENGTH / side))]:
            member = member if ground is None else grained(member, ground, rng)
            patch, beneath = self._layers(member, side * rng.uniform(0.7, 1.3), kind.height, rng)
            near = scene.paste(patch, beneath, near)

    def __call__(self, sample: Sample, draw: Draw) -> Sample:
        rng, boxes, labels = draw.rng, [sample.boxes], []
        scene = _Scene(sample.canvas.float(), np.concatenate([sample.boxes, sample.ignore_regions]), rng)
        # The largest first, while there is room.
        for side in sorted((self._side(rng) for _ in range(rng.poisson(self.count))), reverse=True):
            name, cutout = self._cutouts[int(self._odds.draw(rng))]
            patch, beneath = self._layers(cutout, side, LITTER_HEIGHT, rng)
            if (box := scene.paste(patches.bleached(patch, rng), beneath)) is not None:
                scene.taken = np.vstack([scene.taken, box])
                boxes.append(box)
                labels.append(self._label(name, draw))
        for _ in range(rng.poisson(self.decoys)):
            self._paste_decoys(scene)
        return replace(
            sample,
            canvas=scene.canvas,
            boxes=np.vstack(boxes),
            labels=np.concatenate([sample.labels, np.array(labels, np.int64)]),
            loose=np.concatenate([sample.loose, np.zeros(len(labels), bool)]),
        )
