"""95 % intervals for counts."""

import math

from scipy.special import gammaincinv


def count_interval(total: float, variance: float, unit: float = 1.0) -> tuple[float, float]:
    """As of a Poisson count of equal variance. `unit` is what one find would have added, for when there was none."""
    unit = variance / total if total else unit
    events = total / unit
    return unit * float(gammaincinv(events, 0.025)) if events else 0.0, unit * float(gammaincinv(events + 1, 0.975))


def difference_interval(
    first: float, first_ends: tuple[float, float], second: float, second_ends: tuple[float, float]
) -> tuple[float, float]:
    """Of `first - second`, from the ends of each one's own interval (Zou and Donner, 2008)."""
    below = math.hypot(first - first_ends[0], second_ends[1] - second)
    above = math.hypot(first_ends[1] - first, second - second_ends[0])
    return first - second - below, first - second + above
