"""The search for a head that is far from good: it moves all the settings at once."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from trialforge.agents.brief.experiments import Moves
from trialforge.agents.tuner.gaussian_process import Array, GaussianProcess
from trialforge.agents.tuner.observations import Observation
from trialforge.agents.tuner.ranges import Axis
from trialforge.agents.tuner.surrogate import Limit

_REACH = 3.0
"""In steps: how far from its value a constant without a range may go."""
_MOST_OBSERVATIONS = 80
_LENGTH = 0.45
_FIRST = 3
"""So many trials are drawn around the head before the model chooses."""
_FIRST_STRIDE = 0.3
_STRIDES = (0.05, 0.12, 0.3)
_DRAWS = 300
_STOPPED_DOUBT = 0.03
_WARP = 0.5
_LEAP, _CHEAP_LEAP = 0.3, 1.0
"""Only an improvement of more than this counts, in deviations of the heights, or the search would creep.
The second holds where a bad run is stopped early, and so costs little."""


class JointSearch:
    """Ranks whole settings by expected improvement times the chance that they fit the limits.

    A point has a coordinate for each axis, from 0 to 1 over its range.
    """

    def __init__(
        self, axes: Mapping[str, Axis], seen: Sequence[Observation], limits: Sequence[Limit], seed: int
    ) -> None:
        self._axes, self._limits = axes, limits
        self._rng = np.random.default_rng(seed % 2**63)
        self._low, high = np.array([_ends(axis) for axis in axes.values()]).T
        self._width = np.maximum(high - self._low, 1e-9)
        self._here = self._points([{name: axis.constant.value for name, axis in axes.items()}])[0]
        self._seen = _most_telling(seen)

    def ranked(self, fixed: Collection[str] = ()) -> Iterator[Moves]:
        """The most promising first. The constants in `fixed` keep their values."""
        free = np.array([name not in fixed for name in self._axes])
        if len(self._seen) <= _FIRST:
            points = self._around(self._here[None, :], [_FIRST_STRIDE], free, share=1)
            worth = self._fits(points) * self._rng.uniform(0.5, 1, len(points))
        else:
            points, worth = self._promising(free)
        for point in points[np.argsort(-worth)]:
            if moves := self._moves(point):
                yield moves

    def _promising(self, free: Array) -> tuple[Array, Array]:
        known = self._points([item.settings for item in self._seen])
        doubts = np.array([_STOPPED_DOUBT * item.stopped for item in self._seen])
        lengths = [
            _LENGTH * math.sqrt(len(self._axes)) / axis.weight
            for axis in self._axes.values()
            for _ in axis.choices or [None]
        ]
        model = GaussianProcess(self._encoded(known), _warped(self._seen), doubts, np.array(lengths))
        fitted, _ = model.predict(self._encoded(known))

        leap = _CHEAP_LEAP if doubts.any() else _LEAP

        def worth(points: Array) -> Array:
            return model.improvement(self._encoded(points), fitted.max() + leap) * self._fits(points)

        centres = np.vstack([self._here, known[np.argsort(-fitted)[:3]]])
        anywhere = np.where(free, self._rng.random((_DRAWS // 3, len(free))), self._here)
        points = np.vstack([anywhere, self._around(centres, _STRIDES, free, share=0.7)])
        first = worth(points)
        closer = self._around(points[np.argsort(-first)[:4]], _STRIDES[:2], free, share=0.5)
        return np.vstack([points, closer]), np.concatenate([first, worth(closer)])

    def _around(self, centres: Array, strides: Sequence[float], free: Array, share: float) -> Array:
        """Each coordinate moves with the chance `share`."""
        rng, shape = self._rng, (_DRAWS, len(free))
        start = centres[rng.integers(len(centres), size=_DRAWS)]
        moved = start + rng.normal(size=shape) * rng.choice(strides, (_DRAWS, 1))
        unordered = np.array([axis.scale == "choice" for axis in self._axes.values()])
        moved = np.where(unordered, rng.random(shape), moved)
        moved = np.where(rng.random(shape) < share, moved, start).clip(0, 1)
        return np.where(free, moved, self._here)

    def _fits(self, points: Array) -> Array:
        chance, steps = np.ones(len(points)), self._cost_steps(points)
        for cost, spent, limit in self._limits:
            chance *= cost.chances(steps, spent, limit)
        return chance**4

    def _cost_steps(self, points: Array) -> Array:
        columns = []
        for index, axis in enumerate(self._axes.values()):
            step = (points[:, index, None] - self._here[index]) * self._width[index]
            if axis.choices:
                terms = np.array([axis.cost_terms(choice) for choice in axis.choices])
                chosen = terms[_chosen(axis, points[:, index])]
                step = (chosen - axis.cost_terms(axis.constant.value)) * (step != 0)
            columns.append(step)
        return np.hstack(columns)

    def _points(self, settings: Sequence[Mapping[str, bool | int | float | str]]) -> Array:
        places = [[axis.position(one[name]) for name, axis in self._axes.items()] for one in settings]
        points: Array = (np.array(places) - self._low) / self._width
        return points

    def _encoded(self, points: Array) -> Array:
        """A choice gets a column for each of its values, so that none lies between two others."""
        columns = [
            (np.minimum(np.floor(column * count), count - 1)[:, None] == np.arange(count)) / 2
            if (count := len(axis.choices))
            else column[:, None]
            for axis, column in zip(self._axes.values(), points.T, strict=True)
        ]
        return np.hstack(columns)

    def _moves(self, point: Array) -> Moves:
        moves: Moves = {}
        places = self._low + point * self._width
        for index, (name, axis) in enumerate(self._axes.items()):
            if point[index] != self._here[index]:
                new = (
                    axis.choices[int(_chosen(axis, point[index]))]
                    if axis.choices
                    else axis.value(float(places[index]))
                )
                if new != axis.constant.value:
                    moves[name] = (axis.constant.value, new)
        return moves


def _chosen(axis: Axis, coordinates: Array) -> NDArray[np.int_]:
    """The index of the choice that each coordinate falls on."""
    return (coordinates * len(axis.choices)).clip(0, len(axis.choices) - 1).astype(int)


def _ends(axis: Axis) -> tuple[float, float]:
    if axis.scale == "choice":
        half = axis.position(axis.choices[-1]) / max(len(axis.choices) - 1, 1) / 2
        return -half, axis.position(axis.choices[-1]) + half
    if axis.has_range:
        return axis.position(axis.low), axis.position(axis.high)
    here = axis.position(axis.constant.value)
    return here - _REACH, here + _REACH


def _most_telling(seen: Sequence[Observation]) -> list[Observation]:
    """The best, and of the rest the latest, so that a proposal's cost has a bound."""
    heights = {index: item.height for index, item in enumerate(seen) if item.height is not None}
    best = sorted(heights, key=lambda index: -heights[index])[: _MOST_OBSERVATIONS // 2]
    chosen = list(dict.fromkeys([*best, *reversed(range(len(seen)))]))
    return [seen[index] for index in chosen[:_MOST_OBSERVATIONS]]


def _warped(seen: Sequence[Observation]) -> Array:
    """Spreads the good heights out and squeezes the bad, so that one wrecked run does not drown the rest.

    A run that broke counts as the worst, and one that has not ended as middling, to keep the next apart.
    """
    known = [item.height for item in seen if item.height is not None]
    middle, worst = float(np.median(known)), min(known)
    worst -= max(known) - middle or 1
    heights = np.array([(middle if s.pending else worst) if s.height is None else s.height for s in seen])
    lags = heights.max() - heights
    warped = -np.log(lags + (_WARP * np.median(lags) or lags.mean() or 1))
    scaled: Array = (warped - warped.mean()) / (warped.std() or 1)
    return scaled
