"""A count corrected by a random sample in which a person has marked everything.

The places are sorted into strata by what the detector found in them, and drawn at random within each, more often where
it found more. The detector's total is then corrected by its errors in the sample. That is a stratified difference
estimator, as in prediction-powered inference; drawing by the detector's counts follows DISCount. It is unbiased for any
detector and after any number of draws, since the order of the strata is fixed before anyone looks.
"""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mmfloat.evaluation.intervals import count_interval

MAX_STRATA, PLACES_PER_STRATUM, MAX_DRAWS = 5, 25, 5000
# A place's error is taken to spread as the root of its count plus so many objects, which the detector may have missed.
MISSED_OBJECTS = 2


class Stratum(NamedTuple):
    places: int
    found: float  # by the detector, in all of them


class Estimate(NamedTuple):
    total: float
    low: float
    high: float


def draw(found: np.ndarray, rng: np.random.Generator) -> tuple[list[Stratum], list[tuple[int, int]]]:
    """`found` is the detector's count in each place. Gives the strata, and places in order, each with its stratum."""
    sizes, count = np.abs(found), int(np.clip(len(found) // PLACES_PER_STRATUM, 1, MAX_STRATA))
    usual = np.median(sizes[sizes > 0]) if sizes.any() else 1
    spreads = np.sqrt(sizes + MISSED_OBJECTS * min(usual, 1))
    # Each stratum gets about as many draws as the others, but places with equal counts stay together.
    values, members = np.unique(spreads, return_inverse=True)
    shares = np.bincount(members) * values / spreads.sum()
    levels = ((shares.cumsum() - shares / 2) * count).astype(int) + (values > values[0]) * (not sizes.all())
    strata = [rng.permutation(np.flatnonzero(levels[members] == level)) for level in np.unique(levels)]
    # Two of each come first, which a variance needs. Then each draw goes where it helps most.
    order = [(int(places[turn]), at) for turn in (0, 1) for at, places in enumerate(strata) if turn < len(places)]
    needs = [spreads[places].sum() for places in strata]
    waiting = sorted((2.5 / needs[at], at, 2) for at, places in enumerate(strata) if len(places) > 2)
    while waiting and len(order) < MAX_DRAWS:
        _, at, taken = heapq.heappop(waiting)
        order.append((int(strata[at][taken]), at))
        if taken + 1 < len(strata[at]):
            heapq.heappush(waiting, ((taken + 1.5) / needs[at], at, taken + 1))
    return [Stratum(len(places), float(found[places].sum())) for places in strata], order


def draws_needed(strata: Sequence[Stratum]) -> int:
    return sum(min(stratum.places, 2) for stratum in strata)


def estimate(
    strata: Sequence[Stratum], drawn_from: np.ndarray, found: np.ndarray, marked: np.ndarray, unit: float = 1.0
) -> Estimate | None:
    """From the first draws: each one's stratum, the detector's count and the person's. `unit` is one object's worth.

    The interval is of 95 %. None while there are too few draws.
    """
    if len(marked) < draws_needed(strata):
        return None
    places, totals = np.array(strata, float).T
    drawn = np.bincount(drawn_from, minlength=len(strata))
    mean_found, mean_marked = (np.bincount(drawn_from, each, len(strata)) / drawn for each in (found, marked))
    # How many objects a detection stands for. Each stratum takes that from the others, which keeps it unbiased.
    seen, real = places * mean_found, places * mean_marked * (totals != 0)
    slopes = ((real.sum() - real + unit) / (np.abs(seen.sum() - seen) + unit)).clip(0, 2)
    errors = marked - slopes[drawn_from] * found
    means = mean_marked - slopes * mean_found
    total = float((slopes * totals + places * means).sum())

    # A few places that happen to agree do not show that all do, so each stratum is given half an error more.
    squares = np.bincount(drawn_from, (errors - means[drawn_from]) ** 2, len(strata)) + unit**2 / 2
    freedoms = (drawn - 1).clip(min=1)
    variances = places * (places - drawn) / drawn * squares / freedoms
    if not variances.any():
        return Estimate(total, total, total)
    reach = stdtrit(variances.sum() ** 2 / (variances**2 / freedoms).sum(), 0.975) * math.sqrt(variances.sum())
    if (marked < 0).any() or (totals < 0).any():
        return Estimate(total, total - reach, total + reach)
    # Litter lies in heaps, so the truth is more often far above than far below. What was marked is there for sure.
    sure = float(marked.sum())
    lean = reach**2 / (2 * max(total - sure, reach))
    return Estimate(total, min(max(total - reach + lean, sure), total), max(total + reach + lean, sure))


def with_chance(corrected: Estimate, spread: float = 1.0) -> Estimate:
    """Widened for how many objects happened to be there. `spread` is that chance as a multiple of Poisson's."""
    total = abs(corrected.total)
    low, high = count_interval(total, total)
    below, above = corrected.total - corrected.low, corrected.high - corrected.total
    below, above = math.hypot(below, spread * (total - low)), math.hypot(above, spread * (high - total))
    return Estimate(corrected.total, max(corrected.total - below, min(corrected.low, 0)), corrected.total + above)
