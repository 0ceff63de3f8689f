"""How often a head with no gain is ever called `improved`."""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from statistics import fmean

from trialforge.config.task import Task
from trialforge.decide.certifying.certificate import confidence_at, interval
from trialforge.stats.intervals import Margins, data_margins, in_blocks

Draw = Callable[[Random], float]
DIFFERENCES: dict[str, Draw] = {
    "normal": lambda random: random.gauss(),
    "exponential": lambda random: 1 - random.expovariate(1),
    "lognormal": lambda random: math.exp(0.5) - random.lognormvariate(0, 1),
    "one divergence in five": lambda random: random.gauss(5, 1) - 25 * (random.random() < 0.2),
}
"""The head's gain on one seed. Each has a mean of 0, and any long tail on the bad side."""
ROWS = 500


def fooled_by_seeds(task: Task, draw: Draw, looks: int, seeds: int, seed: int) -> bool:
    """Each look adds so many seeds to those of the looks before."""
    random, head, baseline = Random(f"nights {seed}"), [], []
    for look in range(1, looks + 1):
        for _ in range(seeds):
            baseline.append(random.gauss())
            head.append(baseline[-1] + draw(random))
        # Only a mean above 0 can have an interval above it, and the check is much the quicker.
        if fmean(head) > fmean(baseline) and interval(task, head, baseline, confidence_at(look))[1] > 0:
            return True
    return False


def fooled_by_labels(task: Task, flips: float, seed: int) -> bool:
    """Both recipes guess random labels. On each of five seeds, each guess flips with the chance `flips`."""
    random, sides = Random(f"labels {seed}").random, []
    for _ in range(2):
        right = [random() < 0.5 for _ in range(ROWS)]
        sides.append([[float(row != (random() < flips)) for row in right] for _ in range(5 if flips else 2)])
    task = task if flips else task.model_copy(update={"noise": 0})
    gain, low, high = interval(task, *([*map(fmean, side)] for side in sides), confidence_at(1))
    if low is None or low <= 0:  # the parts only widen it
        return False
    blocks = zip(*([*map(in_blocks, side)] for side in sides), strict=True)
    gains = [[ours - theirs for ours, theirs in zip(*pair, strict=True)] for pair in blocks]
    return gain > Margins(gain - low, high - gain).widened_by(data_margins(gains, confidence_at(1))).below


def print_false_claims(task: Task, seeds: range) -> None:
    worlds = {
        f"{name}, five looks of 20 seeds": partial(fooled_by_seeds, task, draw, 5, 20)
        for name, draw in DIFFERENCES.items()
    } | {
        "normal, 30 looks of 5 seeds": partial(fooled_by_seeds, task, DIFFERENCES["normal"], 30, 5),
        "random labels, no seed noise": partial(fooled_by_labels, task, 0),
        "random labels, with seed noise": partial(fooled_by_labels, task, 0.1),
    }
    print(f"\n{len(seeds)} heads with no gain in each world:\n\n| world | ever `improved` |\n|---|---|")
    for name, fooled in worlds.items():
        rate = fmean(map(fooled, seeds))
        print(f"| {name} | {rate:.1%} ± {math.sqrt(rate * (1 - rate) / len(seeds)):.1%} |", flush=True)
