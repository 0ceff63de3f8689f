"""The contest where the metric is time: the two run in turn, and only those runs count.

A busy machine adds delays that are neither normal nor independent, so this goes by ranks. Load that comes,
goes or drifts falls on both sides and mixes their runs; only a real gain keeps them apart.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from trialforge.stats.promotion import Step

MOST_PAIRS = 8
_UPSETS = {5: 0, 6: 2, 7: 4, 8: 8}
"""By pairs: of all comparisons between the two sides' runs, how many a winner may lose.
Each is the exact Mann-Whitney bound at about 0.5%."""


def compare_times(scores: Sequence[float], beside: Sequence[float], min_gain: float) -> Step:
    """Both are signed so that higher is better. `beside` are the head's runs between the candidate's."""
    if len(beside) < len(scores):
        return "run_base"
    pairs = len(scores)
    upsets = sum(ours - theirs <= min_gain for ours in scores for theirs in beside)
    if upsets <= _UPSETS.get(pairs, -1) or (pairs == 4 and not upsets and _far_apart(scores, beside)):
        return "win"
    hopeless = upsets > _UPSETS[MOST_PAIRS] or (pairs > 1 and upsets > pairs**2 / 2)
    return "discard" if hopeless or pairs >= MOST_PAIRS else "run"


def _far_apart(scores: Sequence[float], beside: Sequence[float]) -> bool:
    error = math.hypot(stdev(scores), stdev(beside)) / math.sqrt(len(scores))
    return fmean(scores) - fmean(beside) > 5 * error
