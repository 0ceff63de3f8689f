"""How much a number varies from seed to seed, estimated so that one wild run does not count for much."""

import math
from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import NamedTuple

CURES = "Read TRIAL_SEED in the recipe, or state `noise: 0` if the task is deterministic."
_WILD = 5
"""A run counts as at most this many typical deviations from the middle of its group."""


class Noise(NamedTuple):
    deviation: float
    freedom: int
    """Its degrees of freedom: the number of repeats behind it."""


def varies(values: Sequence[float]) -> bool:
    """Whether the values differ by more than the rounding of floats."""
    return len(values) > 1 and not math.isclose(min(values), max(values), rel_tol=1e-14)


def pooled(groups: Iterable[Sequence[float]]) -> Noise | None:
    """From groups of runs, each group of one recipe. None where nothing was repeated."""
    repeated = [group for group in groups if len(group) > 1]
    if not repeated:
        return None
    freedom = sum(len(group) - 1 for group in repeated)
    offsets = []
    for group in filter(varies, repeated):
        middle = median_low(group)
        offsets.append([value - middle for value in group])
    sizes = [abs(offset) for group in offsets for offset in group if offset]
    if not sizes:
        return Noise(0.0, freedom)
    # With few repeats the typical size is itself a guess, so only the wildest runs are cut.
    cap = median_low(sizes) * _WILD * (1 + 20 / len(sizes) ** 2)
    squares = 0.0
    for group in offsets:
        cut = [max(-1.0, min(1.0, offset / cap)) for offset in group]
        squares += sum(value * value for value in cut) - sum(cut) ** 2 / len(cut)
    return Noise(cap * math.sqrt(squares / freedom), freedom)
