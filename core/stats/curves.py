"""Arithmetic on training curves."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import fmean, median

from trialforge.records import Curve

_WINDOW = 0.25
"""A curve's level at a step is the mean of its points in this last share of the steps so far."""
_MEDIAN_TO_DEVIATION = 1 / (0.6745 * math.sqrt(6))
"""For second differences of independent normal draws."""


def interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """Flat beyond both ends."""
    right = bisect_left(xs, x)
    if right in (0, len(xs)):
        return ys[min(right, len(xs) - 1)]
    share = (x - xs[right - 1]) / (xs[right] - xs[right - 1])
    return (1 - share) * ys[right - 1] + share * ys[right]


def level(curve: Curve, step: float) -> float:
    """Its value at a step, with the jitter from batch to batch averaged out."""
    window = _window(curve, step)
    return fmean(window) if window else interpolate(step, curve.steps, curve.values)


def jitter(curve: Curve, step: float) -> float:
    """The standard error of `level`, from how far later points lie off the line through their neighbours."""
    values = curve.values[len(curve.values) // 4 :]
    bends = [abs(a - 2 * b + c) for a, b, c in zip(values, values[1:], values[2:], strict=False)]
    if len(bends) < 3:
        return 0
    return _MEDIAN_TO_DEVIATION * median(bends) / math.sqrt(len(_window(curve, step)) or 1)


def _window(curve: Curve, step: float) -> Sequence[float]:
    start = step - _WINDOW * (step - curve.steps[0])
    return curve.values[bisect_left(curve.steps, start) : bisect_right(curve.steps, step)]
