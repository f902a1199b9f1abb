"""Made-up things that lie in and beside rivers and are no litter.

They stand for what a model that has seen only open water takes for litter: anything that differs from its ground.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from mmyolo.registry import TRANSFORMS

from mmfloat.datasets.transforms.base import ChanceTransform, Draw, Sample
from mmfloat.datasets.transforms.cutouts import trimmed
from mmfloat.upstream.opencv import import_opencv

SIDE = 112
_Y, _X = np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2, indexing="ij")
# How far inside its outline each pixel is, in half sides, and how brightly it is lit.
Shape = tuple[np.ndarray, np.ndarray]


def smooth_noise(rng: np.random.Generator, shape_hw: tuple[int, ...], cell: float) -> np.ndarray:
    """Of about unit spread, with features of about `cell` pixels."""
    cv2 = import_opencv()
    coarse = rng.standard_normal([int(side / cell) + 2 for side in shape_hw], np.float32)
    return cv2.resize(coarse, shape_hw[::-1], interpolation=cv2.INTER_CUBIC)


def _noise(rng: np.random.Generator, cell: float) -> np.ndarray:
    return smooth_noise(rng, (SIDE, SIDE), cell)


def _rock(rng: np.random.Generator) -> Shape:
    """The lowest of some planes, so that it has flat faces and corners."""
    count, y = rng.integers(4, 9), _Y / rng.uniform(0.55, 1)
    angles = (np.arange(count) + rng.uniform(-0.3, 0.3, count)) * 2 * np.pi / count
    from_sides = rng.uniform(0.5, 0.75, (count, 1, 1)) - np.multiply.outer(np.cos(angles), _X)
    from_sides -= np.multiply.outer(np.sin(angles), y) + 0.02 * _noise(rng, 10)
    top = rng.uniform(0.1, 0.5) + rng.uniform(-0.3, 0.3) * _X + rng.uniform(-0.3, 0.3) * y
    face = np.concatenate([from_sides, top[None]]).argmin(0)
    lights = np.append(0.95 + rng.uniform(0.1, 0.9) * np.cos(angles).clip(max=0.2), 1)
    return from_sides.min(0), lights[face]


def _pebble(rng: np.random.Generator) -> Shape:
    inside = 0.8 - np.hypot(_X, _Y / rng.uniform(0.55, 1)) + 0.07 * _noise(rng, 30)
    return inside, 0.75 + 0.35 * np.sqrt(inside.clip(0)) + 0.2 * _X


def _bare_ground(rng: np.random.Generator) -> Shape:
    inside = 0.65 - np.hypot(_X, _Y / rng.uniform(0.3, 1)) + 0.12 * _noise(rng, 25) + 0.04 * _noise(rng, 5)
    return 0.05 * inside, np.ones_like(inside)


def _leaf(rng: np.random.Generator) -> Shape:
    across = _Y - rng.uniform(-0.2, 0.2) * _X**2
    inside = rng.uniform(0.15, 0.6) * (1 - (_X / 0.95) ** 2) * (1 + rng.uniform(0, 0.5) * _X) - abs(across)
    return inside + 0.03 * rng.random() * _noise(rng, 9), 1 + 0.1 * np.sign(across) - 0.15 * (abs(across) < 0.03)


def _stick(rng: np.random.Generator) -> Shape:
    across = _Y - rng.uniform(-0.25, 0.25) * np.sin(_X * rng.uniform(1, 3) + rng.uniform(0, 6))
    return rng.uniform(0.03, 0.1) * (1 + 0.3 * _X) - abs(across), 1 + 2 * across.clip(-0.1, 0.1)


def _foam(rng: np.random.Generator) -> Shape:
    lumps = _noise(rng, 3) + _noise(rng, 12) + 1.5 - 4 * np.hypot(_X, _Y / rng.uniform(0.3, 1)) ** 2
    return 0.008 * lumps, np.ones_like(lumps)


@dataclass(frozen=True)
class Kind:
    shape: Callable[[np.random.Generator], Shape]
    colours: tuple[tuple[int, int, int], ...]
    height: float  # the longest shadow, as a share of its side
    grainy: float = 0.0  # the share that takes its surface from real ground
    least_side: float = 0.0  # in pixels; a smaller one would be a pale speck, as most litter is


_STONE = ((150, 145, 140), (180, 168, 150), (110, 105, 102), (182, 180, 175), (145, 118, 100), (172, 158, 170))
_LEAF = ((80, 130, 50), (150, 180, 70), (225, 200, 80), (160, 100, 45), (190, 165, 120), (235, 220, 160))
_WOOD = ((95, 75, 55), (165, 145, 115), (60, 50, 40), (205, 190, 160))
ROCK, LEAF = Kind(_rock, _STONE, 0.4, 0.75, 16), Kind(_leaf, _LEAF, 0.05)
KINDS = (
    ROCK,
    ROCK,
    ROCK,
    Kind(_pebble, _STONE, 0.12, 0.6, 12),
    Kind(_bare_ground, _STONE, 0, 0.9, 16),
    LEAF,
    LEAF,
    Kind(_stick, _WOOD, 0.03),
    Kind(_foam, ((238, 238, 232),), 0),
)
# Things of a kind lie together, and look alike.
FAMILY_SIZE = 6


def made_up_family(rng: np.random.Generator) -> tuple[Kind, list[np.ndarray]]:
    """Its members are (H, W, 4) RGBA bytes."""
    kind = KINDS[rng.integers(len(KINDS))]
    colour, roughness = (
        np.array(kind.colours[rng.integers(len(kind.colours))]) * rng.normal(1.08, 0.04, 3),
        rng.random(),
    )

    def member() -> np.ndarray:
        inside, light = kind.shape(rng)
        grain = roughness * (0.08 * _noise(rng, 4) + 0.1 * _noise(rng, 11)) + 0.05 * _noise(rng, 30)
        pixels = np.dstack([colour * rng.uniform(0.85, 1.15) * (light + grain)[..., None], 128 + inside * 128 * SIDE])
        return trimmed(pixels.clip(0, 255).astype(np.uint8))

    return kind, [member() for _ in range(FAMILY_SIZE)]


def grained(member: np.ndarray, ground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With the grain and some of the colour of real `ground`, so that a made-up surface does not give it away."""
    ground = import_opencv().resize(np.ascontiguousarray(np.rot90(ground, int(rng.integers(4)))), member.shape[1::-1])
    mean, colours = ground.mean((0, 1)) + 1, member[..., :3].astype(np.float32)
    grain = ground.mean(2, keepdims=True) / mean.mean() - 1
    grain *= rng.uniform(0.06, 0.25) / (grain.std() + 0.02)
    tint = (mean / mean.mean()) ** rng.uniform(0, 0.4) * rng.uniform(0.6, 1.1)
    return np.dstack([(colours * tint * (1 + grain)).clip(0, 255).astype(np.uint8), member[..., 3]])


@TRANSFORMS.register_module()
@dataclass
class CanvasTwigs(ChanceTransform):
    """Draws up to `most` twigs and stalks over a part of a share `prob` of the canvases, as on a bank."""

    prob: float = 0.2
    most: int = 60

    def apply(self, sample: Sample, draw: Draw) -> Sample:
        rng, cv2, canvas = draw.rng, import_opencv(), sample.canvas.float()
        size_wh = np.array(canvas.shape[:0:-1])
        layer = np.zeros((*canvas.shape[1:], 4), np.uint8)
        colour = np.array((*_WOOD, *_LEAF[:2])[rng.integers(len(_WOOD) + 2)])
        middle, heading, disorder = rng.random(2) * size_wh, rng.uniform(0, np.pi), rng.uniform(0.1, 1.5)
        for _ in range(rng.integers(self.most // 4, self.most + 1)):
            angles = rng.normal(heading, disorder) + rng.normal(0, 0.2, 6).cumsum()
            steps = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(8, 35)
            points = rng.normal(middle, size_wh / 5) + steps.cumsum(0) - steps.sum(0) / 2
            shade = (colour * rng.uniform(0.4, 1.25)).clip(max=255).tolist()
            cv2.polylines(layer, [points.astype(np.int32)], False, (*shade, 255), int(rng.geometric(0.6)), cv2.LINE_AA)
        over = canvas.new_tensor(layer).permute(2, 0, 1)
        return replace(sample, canvas=canvas.mul_(1 - over[3] / 255).add_(over[:3]))
