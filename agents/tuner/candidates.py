"""The search for a head that is near its best: which few constants to move, and to where."""

import math
import random
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import optuna

from trialforge.agents.brief.experiments import Experiment, Moves
from trialforge.agents.constants.literal import Value
from trialforge.agents.tuner.ranges import Axis
from trialforge.agents.tuner.surrogate import Gains, limits_of
from trialforge.config.task import Task
from trialforge.records import Trial

MOST_MOVES = 3
_STEPS = (0.25, 0.5, 1)
_LEAP = 1.6  # for a constant that has been in a trial that gained
_SAMPLER_TAKES_OVER = 6  # values measured for one constant
_SAMPLES = 4
_MOST_SAMPLED = 4  # constants for one proposal
_BEAM = 3
_COMPANY = 0.7  # each further move blurs what the trial teaches, so it has to earn its place
_JITTER = 0.15
_LAST = 1e-9


class CandidateSearch:
    """Ranks edits of `parent` by expected improvement times the chance that they run."""

    def __init__(
        self,
        axes: Mapping[str, Axis],
        experiments: Sequence[Experiment],
        task: Task,
        parent: Trial | None,
        noise: float,
        rng: random.Random,
    ):
        self.axes, self.rng = axes, rng
        self.scored = [item for item in experiments if item.gain is not None]
        self.gains = Gains(axes, experiments, noise, task.timed)
        self.limits = limits_of(axes, experiments, task, parent)
        explained = {"merge_conflict", "duplicate", "stopped_early"}
        explained |= {cost.label for cost, spent, _ in self.limits if spent}
        self.failed = [x for x in experiments if x.trial.failure and x.trial.failure.label not in explained]
        self.busy = {name for item in experiments if item.trial.status == "pending" for name in item.moves}

    def ranked(self) -> list[Moves]:
        """Edits of one to three constants, the most promising first."""
        singles = self._singles()
        taste = {name: self.rng.lognormvariate(0, _JITTER) for name in self.axes}
        appeal = {
            (name, new): taste[name] * self._survival(name, new) * (0.2 if name in self.busy else 1)
            for single in singles
            for name, (_, new) in single.items()
        }
        rated: list[tuple[float, Moves]] = []
        edits = singles
        for size in range(MOST_MOVES):
            wishes = [
                improvement * _COMPANY**size * math.prod(appeal[name, new] for name, (_, new) in edit.items())
                for edit, improvement in zip(edits, self._improvements(edits), strict=True)
            ]
            worth = [wish * self._fits(edit) for edit, wish in zip(edits, wishes, strict=True)]
            rated += zip(worth, edits, strict=True)
            # An edit that would break a limit may fit beside one that makes room.
            beam = _best(worth, edits)[:_BEAM] + _best(wishes, edits)[:1]
            singles = singles if size else _best(worth, edits)[:150]
            grown = (edit | single for edit in beam for single in singles if not edit.keys() & single.keys())
            edits = list({frozenset(edit.items()): edit for edit in grown}.values())
        return [edit for _, edit in sorted(rated, key=lambda pair: -pair[0])]

    def anything(self) -> Moves:
        """An edit at random, for when the promising ones have all been tried."""
        names = self.rng.sample(list(self.axes), self.rng.randint(1, min(MOST_MOVES, len(self.axes))))
        options = {name: self.axes[name].near([self.rng.expovariate(0.5)]) for name in names}
        return {
            name: (self.axes[name].constant.value, self.rng.choice(values))
            for name, values in options.items()
            if values
        }

    def _singles(self) -> list[Moves]:
        measured = {name: self._measured(name) for name in self.axes}
        known = [
            name
            for name, axis in self.axes.items()
            if axis.scale != "choice" and len(measured[name]) >= _SAMPLER_TAKES_OVER
        ]
        sampled = self.rng.sample(known, min(len(known), _MOST_SAMPLED))
        helped = {name for item in self.scored if (item.gain or 0) > 0 for name in item.moves}
        steps = {name: (*_STEPS, _LEAP) if name in helped else _STEPS for name in self.axes}
        return [
            {name: (axis.constant.value, value)}
            for name, axis in self.axes.items()
            for value in (self._sample(name, measured[name]) if name in sampled else axis.near(steps[name]))
        ]

    def _measured(self, name: str) -> list[Value]:
        values = [value for item in self.scored for value in item.moves.get(name, ())]
        return list(dict.fromkeys(reversed(values)))[:30]

    def _sample(self, name: str, measured: list[Value]) -> list[Value]:
        """Tell Optuna how each measured value compares with the current one, and ask it for more."""
        axis = self.axes[name]
        current = axis.constant.value
        heights, _ = self.gains.predict([{name: (current, value)} for value in measured])
        places = [axis.position(value) for value in measured]
        space = {name: optuna.distributions.FloatDistribution(min(places) - 1, max(places) + 1)}
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=self.rng.getrandbits(32))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for place, height in zip(places, heights, strict=True):
            study.enqueue_trial({name: place})
            study.tell(study.ask(dict(space)), float(height))
        values = [axis.value(study.ask(dict(space)).params[name]) for _ in range(_SAMPLES)]
        return [value for value in dict.fromkeys(values) if value != current] or axis.near(_STEPS)

    def _improvements(self, edits: list[Moves]) -> list[float]:
        """The expected gain beyond what noise would hide."""
        normal = NormalDist()
        means, spreads = self.gains.predict(edits)
        return [
            spread * (normal.pdf(z) + z * normal.cdf(z)) + 1e-12
            for spread, z in zip(spreads, (means - self.gains.noise) / spreads, strict=True)
        ]

    def _fits(self, edit: Moves) -> float:
        """A trial that overruns gains nothing and teaches little, so a likely overrun comes last."""
        chance = math.prod(cost.chance(edit, spent, limit) for cost, spent, limit in self.limits)
        return chance**2 if chance > 0.3 else _LAST * (chance + _LAST)

    def _survival(self, name: str, value: Value) -> float:
        """A failure warns against going as far again, until some trial has done so and scored."""
        axis = self.axes[name]
        chance = 1.0
        for item in (item for item in self.failed if name in item.moves):
            fatal = item.moves[name]
            survivors = (other.moves[name][1] for other in self.scored if name in other.moves)
            if not any(axis.share_of(fatal, survivor) >= 1 for survivor in survivors):
                blame = min(max(axis.share_of(fatal, value), 0.2), 1 - _LAST)
                chance *= 1 - blame / len(item.moves)
        return chance


def _best(worth: list[float], edits: list[Moves]) -> list[Moves]:
    return [edits[index] for index in sorted(range(len(edits)), key=lambda index: -worth[index])]
