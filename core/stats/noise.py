"""How much a number varies from seed to seed, estimated so that one wild run does not count.

Each recipe has a noise of its own. Its few runs say little about it, so it borrows from the recipes around it.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

CURES = "Read TRIAL_SEED in the recipe, or state `noise: 0` if the task is deterministic."
WILD = 7
"""A run this many deviations from the middle of its recipe's runs has diverged."""
_UNLIKE = 0.15
"""The odds that a recipe's noise is unlike that of its relatives."""
_CALMER_FROM_HERE = 0.08
"""The odds that the noise falls with any one recipe, and stays low."""
_SPAN = 14
"""Of the logarithm of a ratio between unlike variances."""
_REPEATS_TO_FORGET = 3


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
    typical, sums = _squares([group for group in groups if group])
    return _noise(typical, sums) if sums else None


def pooled_since_calm(groups: Sequence[Sequence[float]]) -> Noise | None:
    """As `pooled`, oldest first, but without the recipes from before the noise last fell."""
    typical, sums = _squares(groups)
    if not sums:
        return None
    every, floor = _noise(typical, sums), 0.0
    while typical and (calm := _calm_tail(sums)):
        floor = _least(_noise(typical, sums[:-calm]).deviation, sum(count for _, count in sums[-calm:]))
        groups = groups[-calm:]
        typical, sums = _squares(groups)
        every = _noise(typical, sums)
    return Noise(max(every.deviation, floor), every.freedom)


@lru_cache(maxsize=16)
def own_noise(runs: tuple[float, ...], relatives: Noise) -> float:
    """A recipe's deviation: its relatives', moved toward that of its own runs as far as those belie it.

    Either is taken a little larger while few repeats are behind it.
    """
    borrowed = relatives.deviation * (1 + 0.5 / relatives.freedom)
    own = pooled([offsets(runs)]) if len(runs) > 1 else None
    if own is None or not own.freedom or not borrowed:
        return borrowed
    odds = _UNLIKE * _evidence_of_unlike(own.deviation / relatives.deviation, own.freedom, relatives.freedom)
    alone = max(own.deviation * (1 + 0.5 / own.freedom), _least(borrowed, own.freedom))
    return math.exp((math.log(borrowed) + odds * math.log(alone)) / (1 + odds))


def _least(deviation: float, repeats: float) -> float:
    """Runs of a coarse metric tie by chance, so each repeat can show the noise to be a third at most."""
    return deviation / math.pow(3, min(repeats, 6))


def _evidence_of_unlike(ratio: float, ours: float, theirs: float) -> float:
    """The Bayes factor against one noise, for this ratio of two deviations with these degrees of freedom."""
    scaled = max(1e-6, min(ratio, 1e6)) ** 2 * ours / theirs
    beta = math.lgamma(ours / 2) + math.lgamma(theirs / 2) - math.lgamma((ours + theirs) / 2)
    alike = ours / 2 * math.log(scaled) - (ours + theirs) / 2 * math.log1p(scaled) - beta
    return math.exp(min(-alike, 100)) / _SPAN


def _calm_tail(sums: Sequence[tuple[float, int]]) -> int:
    """How many of the latest recipes are most plainly calmer than those before them. 0 if none are."""
    older, older_count = sum(each for each, _ in sums), sum(count for _, count in sums)
    newer, count, best = 0.0, 0, (1 / _CALMER_FROM_HERE, 0)
    for length, (squares, freedom) in enumerate(reversed(sums[1:]), start=1):
        newer, count, older, older_count = (
            newer + squares,
            count + freedom,
            older - squares,
            older_count - freedom,
        )
        if count >= _REPEATS_TO_FORGET and 2 * newer * older_count < older * count and older_count:
            ratio = math.sqrt(newer * older_count / (older * count))
            best = max(best, (_evidence_of_unlike(ratio, count, older_count), length))
    return best[1]


def _noise(typical: float, sums: Sequence[tuple[float, int]]) -> Noise:
    freedom = sum(count for _, count in sums)
    return Noise(typical * math.sqrt(sum(squares for squares, _ in sums) / freedom), freedom)


def _squares(groups: Sequence[Sequence[float]]) -> tuple[float, list[tuple[float, int]]]:
    """The typical offset, and in that unit each group's sum of squares with its degrees of freedom."""
    sizes = sorted(abs(offset) for group in groups for offset in group if offset)
    if not sizes:
        return 0.0, [(0.0, len(group)) for group in groups]
    typical = sizes[(len(sizes) - 1) // 2]
    # With few repeats the typical size is itself a guess, so only the wildest runs are left out.
    limit = WILD * (1 + 160 / len(sizes) ** 3)
    sums = []
    for group in groups:
        squares, total, count = 0.0, 0.0, 0
        for offset in group:
            scaled = offset / typical
            if -limit <= scaled <= limit:
                total += scaled
                squares += scaled * scaled
                count += 1
        sums.append((squares - total * total / (count + 1), count))
    return typical, sums
