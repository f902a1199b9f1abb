"""Geometry of (x1, y1, x2, y2) boxes. Every function takes NumPy arrays or torch tensors, and broadcasts."""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor

Array = TypeVar("Array", "ndarray", "Tensor")

EPS = 1e-7


def sides(boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Array) -> Array:
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def area(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Array, b: Array) -> Array:
    overlap = (a[..., 2:].clip(max=b[..., 2:]) - a[..., :2].clip(min=b[..., :2])).clip(min=0)
    return overlap[..., 0] * overlap[..., 1]


def iou(a: Array, b: Array) -> Array:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clip(min=EPS)


def enclosing_sides(a: Array, b: Array) -> Array:
    """Width and height of the smallest box around both."""
    return a[..., 2:].clip(min=b[..., 2:]) - a[..., :2].clip(max=b[..., :2])
