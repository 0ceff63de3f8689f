"""The tuner against plain samplers on made-up noisy landscapes: the share of the loss that each removes.

python -m benchmarks.tuner_search [TRIALS] [LANDSCAPES]
"""

import math
import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean, quantiles

import optuna

from tests.support.lineages import tune
from trialforge.agents.constants.find import find_constants
from trialforge.agents.tuner.ranges import axis_for
from trialforge.agents.tuner.specialist import Tuner
from trialforge.config.specialists import TunerSpec
from trialforge.records import Failure, Proposal

START = {
    **{"LEARNING_RATE": 0.003, "STEPS": 2000, "BATCH_SIZE": 128, "HIDDEN": 192, "WINDOW": 8},
    **{"INIT_SCALE": 1.5, "DECAY_FRACTION": 0.3, "WEIGHT_DECAY": 0.01, "BETA1": 0.9, "BETA2": 0.999},
}
SPEC = TunerSpec(name="tuner", kind="tuner")
NOISE = 0.01


class Landscape:
    """A lopsided bowl for each constant, a third of them nearly flat, with two couplings and a time limit."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.best = {name: rng.gauss(0, 1.3) for name in START}
        self.steep = {name: rng.choice([0.001, 0.01, 0.04]) * rng.lognormvariate(0, 0.5) for name in START}
        self.lopsided = {name: rng.choice([0.5, 2]) for name in START}
        self.couplings = [rng.sample(list(START), 2) for _ in range(2)]

    def __call__(self, values):
        def odds(name, value):
            return math.log2(value / (1 - value) if START[name] < 1 and value < 1 else value)

        moved = {name: odds(name, values[name]) - odds(name, START[name]) for name in START}
        seconds = 5 * 2 ** (moved["STEPS"] + 0.7 * moved["BATCH_SIZE"] + 0.5 * moved["HIDDEN"])
        if seconds > 10:
            return Failure(label="train_budget_overrun", feedback="", measured=10, limit=10)
        if moved["LEARNING_RATE"] > max(0, self.best["LEARNING_RATE"]) + 2:
            return Failure(label="invalid_output", feedback="")
        off = {name: moved[name] - self.best[name] for name in START}
        for one, other in self.couplings:
            off[one] -= 0.5 * off[other]
        loss = sum(self.steep[n] * x**2 * (self.lopsided[n] if x > 0 else 1) for n, x in off.items())
        return loss, {"run_seconds": seconds}


class RandomSteps:
    """One or two constants at random, a step either way."""

    spec = SPEC

    def propose(self, brief, bench):
        rng = random.Random(brief.seed)
        constants = rng.sample(find_constants(bench.checkout, bench.may_edit), rng.randint(1, 2))
        values = {c.name: rng.choice(axis_for(c, None).near([0.5, 1])) for c in constants}
        return Proposal(hypothesis="", constants=values)


class PlainTpe:
    """Optuna's default sampler over all constants at once, within three steps of the start."""

    spec = SPEC

    def __init__(self):
        self.study, self.asked = None, {}

    def propose(self, brief, bench):
        if self.study is None:
            self.axes = {c.name: axis_for(c, None) for c in find_constants(bench.checkout, bench.may_edit)}
            self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=brief.seed % 2**32))
        for trial in brief.excerpt.recent:
            if trial.number in self.asked:
                self.study.tell(
                    self.asked.pop(trial.number), math.inf if trial.score is None else trial.score
                )
        asked = self.asked[brief.trial] = self.study.ask()
        values = {
            name: axis.value(axis.position(START[name]) + asked.suggest_float(name, -3, 3))
            for name, axis in self.axes.items()
        }
        return Proposal(hypothesis="", constants=values)


def shares(make, trials, landscapes):
    """Each landscape's floor is 0, where the time limit allows it."""
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(landscapes):
            landscape = Landscape(seed)
            _, head = tune(make(), Path(folder), START, landscape, trials, NOISE, seed, slots=2)
            yield 1 - landscape(head)[0] / landscape(START)[0]


def report(name, found):
    print(f"{name:16} mean {fmean(found):4.0%}   worst tenth {quantiles(found, n=10)[0]:4.0%}", flush=True)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sizes = [int(argument) for argument in sys.argv[1:]] + [22, 40][len(sys.argv) - 1 :]
    for name, make in {
        "tuner": lambda: Tuner(SPEC),
        "random steps": RandomSteps,
        "plain TPE": PlainTpe,
    }.items():
        report(name, list(shares(make, *sizes)))
