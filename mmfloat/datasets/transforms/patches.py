"""A cut-out made ready to paste. A patch is (H, W, 4) floats: colours already multiplied by alpha, then alpha."""

import math

import numpy as np

from mmfloat.upstream.opencv import import_opencv

# Around a patch, for its shadow and reflection, as a multiple of its diagonal.
ROOM = 1.3


def turned(cutout: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    """From RGBA bytes, at a long side of about `side` and any angle."""
    cv2 = import_opencv()
    scale = side / max(cutout.shape[:2])
    size_wh = np.maximum(np.multiply(cutout.shape[1::-1], scale) * rng.uniform(0.75, 1, 2), 2).round().astype(int)
    small = cv2.resize(cutout, size_wh, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    small = small[:, :: rng.choice([1, -1])].astype(np.float32) / np.array([1, 1, 1, 255], np.float32)
    small[..., :3] *= small[..., 3:]
    room = int(np.hypot(*size_wh) * ROOM) + 6
    turn = cv2.getRotationMatrix2D(((size_wh - 1) / 2).tolist(), rng.uniform(0, 360), 1)
    turn[:, 2] += (room - size_wh) / 2
    return cv2.warpAffine(small, turn, (room, room))


def box_of(alpha: np.ndarray) -> np.ndarray | None:
    x, y, width, height = import_opencv().boundingRect((alpha > 0.4).astype(np.uint8))
    return np.array([x, y, x + width, y + height], float) if min(width, height) >= 3 else None


def afloat(patch: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """What shows of it above a waterline, as from a low boat, and its rippled reflection."""
    line = int(box[3] - rng.uniform(0.1, 0.45) * (box[3] - box[1]))
    above, mirrored = patch.copy(), np.zeros_like(patch)
    above[line:] = 0
    rows = min(line, len(patch) - line)
    fading = np.linspace(rng.uniform(0.15, 0.6), 0, rows) * rng.uniform(0.5, 1, rows)
    mirrored[line : line + rows] = patch[line - rows : line][::-1] * fading[:, None, None]
    return above, mirrored


def shadow(patch: np.ndarray, length: float, rng: np.random.Generator) -> np.ndarray:
    angle, cast = rng.uniform(0, 2 * math.pi), np.zeros_like(patch)
    shift = np.round(min(length + 0.5, len(patch) / 6) * np.array([math.cos(angle), math.sin(angle)])).astype(int)
    cast[..., 3] = np.roll(patch[..., 3], shift, (0, 1)) * 0.9 * math.sqrt(rng.random())
    return cast


def lit(patch: np.ndarray, ground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In the light of its `ground`, which is a colour, and soiled with that."""
    alpha, light = patch[..., 3:], (float(ground.mean()) / 120 + 0.05) ** 0.35 * math.exp(rng.uniform(-0.15, 0.35))
    colour = np.minimum(patch[..., :3] * light, alpha * 255)
    return np.dstack([colour + (alpha * ground - colour) * 0.3 * rng.random() ** 2, alpha])


def bleached(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Towards white, as the sun does to plastic."""
    colour, alpha = patch[..., :3], patch[..., 3:]
    return np.dstack([colour + (alpha * 250 - colour) * 0.7 * rng.random() ** 2, alpha])


def softened(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return import_opencv().GaussianBlur(patch, (0, 0), rng.uniform(0.3, 0.9))


def vividness(cutout: np.ndarray) -> float:
    """The share of a cut-out, in RGBA bytes, that has colours unlike stone, earth and wood: white, blue or strong."""
    colours = cutout[cutout[..., 3] > 127, :3].astype(int)
    (red, _, blue), least, most = colours.T, colours.min(1), colours.max(1)
    return float(((least > 195) | (blue > red + 25) | (most - least > 90)).mean())
