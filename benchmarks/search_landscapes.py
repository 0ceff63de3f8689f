"""Search policies on the seeded landscapes, at an equal number of evaluations: the true gain of each.

python -m benchmarks.search_landscapes [--seeds 400] [--first 1000000] [--only NAME ...]

Seeds below 1,000,000 are for tuning. The figures in the docs come from those above.
"""

import argparse
import math
import sys
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean, stdev

from trialforge.config.load import bundled_tasks
from trialforge.policy import BUILT_IN, Policy

sys.path.append(str(bundled_tasks()["policy"].with_name("evaluator")))
from landscapes import EVALUATIONS, LANDSCAPES
from simulation import true_gain

RIVALS = Path(__file__).with_name("policies")


def following(path, **settings):
    return partial(true_gain, Policy(path.read_text(), str(path)).choose, **settings)


def random_search(land, seed):
    """The best of as many recipes, each drawn afresh and run once."""
    random = Random(f"random {seed}")
    recipes = [land.start] + [land.anywhere(random) for _ in range(EVALUATIONS - 1)]
    running = [
        recipe for recipe in recipes if not land.fails(recipe, random.choice([*land.surfaces]), random)
    ]
    return land.value(
        max(running or [land.start], key=lambda recipe: random.gauss(land.value(recipe), land.noise))
    )


ARMS = {
    "greedy": following(BUILT_IN["head"], bandit=False),
    "random search": random_search,
    "head, bandit": following(BUILT_IN["head"]),
    "widen, equal turns": following(BUILT_IN["widen"], bandit=False),
    "widen, bandit": following(BUILT_IN["widen"]),
    "widen, bandit, named niches": following(BUILT_IN["widen"], niches={"first_knob": 1}),
    **{f"{path.stem}, bandit": following(path) for path in sorted(RIVALS.glob("*.py"))},
}


def against(gains, greedy):
    """The mean, and the paired difference from greedy with its 95% interval."""
    differences = [ours - theirs for ours, theirs in zip(gains, greedy, strict=True)]
    margin = 1.96 * stdev(differences) / math.sqrt(len(differences))
    return f"{fmean(gains):.1f}" + (f" ({fmean(differences):+.1f} ± {margin:.1f})" if margin else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--first", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=ARMS)
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.seeds)
    print(f"| policy | {' | '.join(LANDSCAPES)} |\n|{'---|' * (len(LANDSCAPES) + 1)}")
    greedy = None
    for name in dict.fromkeys(["greedy", *(given.only or ARMS)]):
        gains = [[ARMS[name](kind(seed), seed) for seed in seeds] for kind in LANDSCAPES.values()]
        greedy = greedy or gains
        print(f"| {name} | {' | '.join(map(against, gains, greedy))} |", flush=True)


if __name__ == "__main__":
    main()
