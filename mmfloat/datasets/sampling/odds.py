"""Drawing frames and objects so that each source of a mixture gets its share."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mmfloat.datasets.labels import Source


def shared_out(sources: Sequence[Source], weights: np.ndarray | None = None) -> np.ndarray:
    """For items of these sources, new weights in the old proportions that add up to each source's own."""
    weights = np.ones(len(sources)) if weights is None else weights
    totals: dict[Source, float] = defaultdict(float)
    for source, weight in zip(sources, weights.tolist(), strict=True):
        totals[source] += weight
    return weights * [source.weight / totals[source] for source in sources] if len(totals) > 1 else weights


class Odds:
    """Draws indices in proportion to weights."""

    def __init__(self, weights: np.ndarray) -> None:
        self._count, self.is_even = len(weights), bool((weights == weights[:1]).all())
        self._bounds = weights.cumsum() / weights.sum()

    def at(self, shares: np.ndarray | float) -> np.ndarray:
        return self._bounds.searchsorted(shares).clip(max=self._count - 1)

    def draw(self, rng: np.random.Generator, count: int | None = None) -> np.ndarray:
        return np.asarray(rng.integers(self._count, size=count) if self.is_even else self.at(rng.random(count)))

    def leader(self, seed: int, epoch: int, number: int) -> int:
        """The item for a sample. In an epoch with a sample for each item, each comes as often as its weight says."""
        place = int(_epoch_order(seed, epoch, self._count)[number % self._count])
        offset = np.random.default_rng([seed, epoch, 3]).random()
        return place if self.is_even else int(self.at((place + offset) / self._count))


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
