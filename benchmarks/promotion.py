"""The promotion rule and the certificate, simulated beside keep-if-better.

Run it with `python -m benchmarks.promotion`. The rule is never told the noise.
"""

import argparse
import math
from collections.abc import Callable
from datetime import UTC, datetime
from random import Random
from statistics import fmean, stdev

from benchmarks.promotion_nulls import print_false_claims
from benchmarks.promotion_worlds import Outcome, World, keep_if_better, ours
from trialforge.config.task import Task
from trialforge.decide.certifying.certificate import certificate_seeds, certify
from trialforge.records import Certificate, Evaluation

TASK = Task.model_validate(
    {
        "name": "simulated",
        "goal": "Raise the score.",
        "recipe": ".",
        "metric": {"name": "score", "direction": "maximize"},
        "stages": {"run": {"command": "true"}, "score": {"command": "true"}},
    }
)
EVALUATIONS = 300
SHORT_TRIALS = 25
PARTS = ("long", "short", "uneven", "slow", "false")


WORLDS = {
    "noise": World(),
    "rich": World(0.15, 2, 0.55, 4),
    "sparse": World(0.06, 1.5, 0.80, 2),
    "plateau": World(0.04, 0.7, 0.86, 0.7),
}
UNEVEN_NOISE = {
    f"{kind}, {name}": WORLDS[name]._replace(**change)
    for kind, change in (("ceiling", {"ceiling": 10}), ("noisy baseline", {"baseline_noise": 10}))
    for name in ("rich", "sparse")
}
SLOW_PROPOSALS = {name: WORLDS[name]._replace(proposal=10) for name in ("rich", "sparse", "plateau")}


def certificate(world: World, gain: float, seed: str) -> Certificate:
    noise, now = Random(f"certificate {seed}").gauss, datetime.now(UTC)
    run = Evaluation(
        trial=0, commit="", purpose="certificate", seed=0, split="dev", started_at=now, finished_at=now
    )

    def runs(level: float, deviation: float) -> list[Evaluation]:
        return [
            run.model_copy(update={"score": level + deviation * noise()})
            for _ in range(certificate_seeds(TASK))
        ]

    head, baseline = runs(gain, world.noise(gain)), runs(0, world.baseline_noise)
    return certify(TASK, head=1, baseline=0, look=1, head_runs=head, baseline_runs=baseline)


def _compare(outcomes: list[Outcome], theirs: list[Outcome], figure: Callable[[Outcome], float]) -> list[str]:
    """Both means, and their ratio with its standard error."""
    top, bottom = [figure(outcome) for outcome in outcomes], [figure(outcome) for outcome in theirs]
    cells = [f"{fmean(bottom):.2f}", f"{fmean(top):.2f}"]
    if fmean(bottom) <= 0:
        return [*cells, "-"]
    ratio = fmean(top) / fmean(bottom)
    error = stdev(a - ratio * b for a, b in zip(top, bottom, strict=True)) / len(top) ** 0.5 / fmean(bottom)
    return [*cells, f"{ratio:.1%} ± {error:.1%}"]


def _table(worlds: dict[str, World], seeds: range, evaluations: float, trials: float) -> None:
    print("| world | gain: theirs | ours | ratio | unreal keeps: theirs | ours | ratio ", end="")
    print("| evaluations | improved | covered |\n" + "|---" * 10 + "|")
    for name, world in worlds.items():
        outcomes = [ours(world, seed, evaluations, trials) for seed in seeds]
        theirs = [keep_if_better(world, seed, evaluations, trials) for seed in seeds]
        # As in a campaign, only a head that moved is certified.
        gains = {seed: outcome.gain for seed, outcome in zip(seeds, outcomes, strict=True) if outcome.keeps}
        moved = [(gain, certificate(world, gain, f"{name} {trials} {seed}")) for seed, gain in gains.items()]
        improved = sum(found.verdict == "improved" for _, found in moved)
        covered = [c.low is not None and c.high is not None and c.low <= gain <= c.high for gain, c in moved]
        cells = [
            name,
            *_compare(outcomes, theirs, lambda outcome: outcome.gain),
            *_compare(outcomes, theirs, lambda outcome: outcome.unreal),
            f"{fmean(outcome.evaluations for outcome in outcomes):.0f}",
            f"{improved / len(seeds):.1%}",
            f"{fmean(covered):.1%} of {len(covered)}" if covered else "-",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=1000, help="in each world; at least 2")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    if options.campaigns < 2:
        parser.error("--campaigns must be at least 2")
    seeds = range(options.first_seed, options.first_seed + options.campaigns)

    print(f"{len(seeds)} campaigns a world. 'Theirs' is keep-if-better. ± is a standard error.")
    tables = {
        "long": (f"{EVALUATIONS} evaluations in all", WORLDS, EVALUATIONS, math.inf),
        "short": (f"{SHORT_TRIALS} trials, with all other runs on top", WORLDS, math.inf, SHORT_TRIALS),
        "uneven": (f"Uneven noise, {EVALUATIONS} evaluations in all", UNEVEN_NOISE, EVALUATIONS, math.inf),
        "slow": (
            f"Slow proposals, the time of {EVALUATIONS} evaluations",
            SLOW_PROPOSALS,
            EVALUATIONS,
            math.inf,
        ),
    }
    for part, (title, worlds, evaluations, trials) in tables.items():
        if part in options.only:
            print(f"\n{title}:\n")
            _table(worlds, seeds, evaluations, trials)
    if "false" in options.only:
        # The bounds are tight, so it takes many more heads to see which side of them a rate is on.
        print_false_claims(TASK, range(seeds.start, seeds.start + 10 * len(seeds)))


if __name__ == "__main__":
    main()
