"""Which settings mattered: how much of the differences between the trials' scores each one accounts for."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trialforge.records import Constant, Trial

LEAST_TRIALS = 6
_MOST_TRIALS = 400
_MOST_SETTINGS = 30
_LENGTH = 0.5
_RIDGES = (0.03, 0.1, 0.3, 1, 3, 10)


class Importance(NamedTuple):
    name: str
    share: float
    """Of the variance of the scores' ranks. Together they are at most 1; the rest is noise and other edits."""


def settings_of(trial: Trial) -> dict[str, Constant]:
    """An older journal has only those that a trial set."""
    return trial.parameters or (trial.proposal.constants if trial.proposal else {})


def varied_settings(trials: Sequence[Trial]) -> list[str]:
    """Those that took the most values come first."""
    values: dict[str, set[Constant]] = {}
    for trial in trials:
        for name, value in settings_of(trial).items():
            values.setdefault(name, set()).add(value)
    varied = [name for name in values if len(values[name]) > 1]
    return sorted(varied, key=lambda name: -len(values[name]))[:_MOST_SETTINGS]


def importances(trials: Sequence[Trial]) -> list[Importance]:
    """The largest first, from the latest trials with a score. Empty where there are too few.

    It fits the scores' ranks as a sum of one smooth curve for each setting, by kernel ridge regression. The
    curves' variances divide the share that the fit predicts of trials that it has not seen.
    """
    import numpy as np
    from scipy.stats import rankdata

    scored = [trial for trial in trials if trial.score is not None and trial.parameters][-_MOST_TRIALS:]
    names = varied_settings(scored)
    ranks = rankdata([trial.score or 0 for trial in scored])
    if len(scored) < LEAST_TRIALS or not names or not ranks.std():
        return []
    ranks = (ranks - ranks.mean()) / ranks.std()
    kernels = []
    for name in names:
        values = [trial.parameters.get(name) for trial in scored]
        numbers = [value for value in values if isinstance(value, int | float)]
        if len(numbers) == len(values):
            order = {number: place for place, number in enumerate(sorted(numbers))}  # NumPy takes no huge int
            places = rankdata([order[number] for number in numbers]) / len(numbers)
            kernels.append(np.exp(-(((places[:, None] - places) / _LENGTH) ** 2)))
        else:
            kernels.append(np.array([[one == other for other in values] for one in values], dtype=float))
    error, weights = math.inf, ranks
    for ridge in _RIDGES:
        inverse = np.linalg.inv(sum(kernels) + 1 + ridge * np.eye(len(ranks)))
        left_out = float(((inverse @ ranks / inverse.diagonal()) ** 2).mean())
        if left_out < error:
            error, weights = left_out, inverse @ ranks
    variances = [float((kernel @ weights).var()) for kernel in kernels]
    explained = max(1 - error, 0) / (sum(variances) or 1)
    found = [Importance(name, explained * variance) for name, variance in zip(names, variances, strict=True)]
    return sorted(found, key=lambda item: -item.share)
