"""How much a number varies from seed to seed, estimated so that one wild run does not count."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

CURES = "Read TRIAL_SEED in the recipe, or state `noise: 0` if the task is deterministic."
WILD = 7
"""A run this many deviations from the middle of its recipe's runs has diverged."""


class Noise(NamedTuple):
    deviation: float
    freedom: float
    """Its degrees of freedom: the number of repeats behind it."""


def varies(values: Sequence[float]) -> bool:
    """Whether the values differ by more than the rounding of floats."""
    return len(values) > 1 and not math.isclose(min(values), max(values), rel_tol=1e-14)


def without_outliers(values: Sequence[float], deviation: float) -> list[float]:
    """The values that are not wild. Of two that disagree, the higher."""
    middle = sorted(values)[len(values) // 2]
    return [value for value in values if abs(value - middle) <= WILD * deviation]


def offsets(runs: Sequence[float]) -> tuple[float, ...]:
    """How far each other run of one recipe lies from the middle one: all that they say about the noise."""
    if not varies(runs):
        return (0.0,) * (len(runs) - 1)
    others = sorted(runs)
    middle = others.pop(len(others) // 2)
    return tuple(value - middle for value in others)


def pooled(groups: Iterable[Sequence[float]]) -> Noise | None:
    """From the `offsets` of several recipes. None where nothing was repeated."""
    groups = [group for group in groups if group]
    sizes = sorted(abs(offset) for group in groups for offset in group if offset)
    if not sizes:
        return Noise(0.0, sum(map(len, groups))) if groups else None
    typical = sizes[(len(sizes) - 1) // 2]
    # With few repeats the typical size is itself a guess, so only the wildest runs are left out.
    limit = WILD * (1 + 160 / len(sizes) ** 3)
    squares, freedom = 0.0, 0
    for group in groups:
        total, count = 0.0, 0
        for offset in group:
            scaled = offset / typical
            if -limit <= scaled <= limit:
                total += scaled
                squares += scaled * scaled
                count += 1
        squares -= total * total / (count + 1)
        freedom += count
    return Noise(typical * math.sqrt(squares / freedom), freedom)
