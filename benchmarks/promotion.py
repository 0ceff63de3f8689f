"""The promotion rule and the certificate, simulated beside keep-if-better.

Run it with `python benchmarks/promotion.py`. Noise has a standard deviation of 1, which the rule is not told.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random
from statistics import fmean, stdev
from typing import NamedTuple

from trialforge.config.task import Task
from trialforge.decide.certificate import certificate_seeds, certify, confidence_at, interval
from trialforge.decide.next_step import baseline_runs
from trialforge.records import Certificate, Evaluation
from trialforge.stats.estimates import Contest, Experience
from trialforge.stats.promotion import next_step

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
NIGHTS = 30


class World(NamedTuple):
    """An edit helps or harms by an exponentially distributed amount, or does nothing."""

    helps: float = 0
    mean_help: float = 0
    harms: float = 0
    mean_harm: float = 0

    def edits(self, seed: int) -> Iterator[tuple[float, float]]:
        """Each edit's true effect and the luck of its first run. Both rules meet the same ones."""
        random = Random(f"edits {seed}")
        while True:
            kind, size = random.random(), random.expovariate(1)
            mean = self.mean_help if kind < self.helps else -self.mean_harm if kind > 1 - self.harms else 0
            yield mean * size, random.gauss()


WORLDS = {
    "noise": World(),
    "rich": World(0.15, 2, 0.55, 4),
    "sparse": World(0.06, 1.5, 0.80, 2),
    "plateau": World(0.04, 0.7, 0.86, 0.7),
}


@dataclass
class Outcome:
    gain: float = 0
    keeps: int = 0
    unreal: int = 0
    evaluations: int = 0

    def keep(self, effect: float) -> None:
        self.gain += effect
        self.keeps += 1
        self.unreal += effect <= 0


def keep_if_better(world: World, seed: int, evaluations: float, trials: float = math.inf) -> Outcome:
    outcome, best = Outcome(evaluations=1), Random(f"repeats {seed}").gauss()
    for trial, (effect, luck) in enumerate(world.edits(seed), start=1):
        if outcome.evaluations >= evaluations or trial > trials:
            break
        outcome.evaluations += 1
        if (score := outcome.gain + effect + luck) > best:
            best = score
            outcome.keep(effect)
    return outcome


def ours(world: World, seed: int, evaluations: float, trials: float = math.inf) -> Outcome:
    """The numeric core of `decide` and `Experience.after`. The certificate's runs are set aside first."""
    noise = Random(f"repeats {seed}").gauss
    head, head_scores = 0, [noise() for _ in range(baseline_runs(TASK))]
    experience = Experience().with_runs(head, head_scores)
    outcome = Outcome(evaluations=len(head_scores) + 2 * certificate_seeds(TASK))
    for trial, (effect, luck) in enumerate(world.edits(seed), start=1):
        if outcome.evaluations >= evaluations or trial > trials:
            break
        outcome.evaluations += 1
        scores, earlier = [outcome.gain + effect + luck], len(head_scores)
        contest = Contest(trial, scores, head, head_scores)
        while True:
            step = next_step(contest, experience, TASK.noise, TASK.min_gain, len(head_scores) - earlier)
            if step in ("win", "discard") or outcome.evaluations >= evaluations:
                break
            outcome.evaluations += 1
            if step == "run":
                scores.append(outcome.gain + effect + noise())
            else:
                head_scores.append(outcome.gain + noise())
        experience = experience.after_contest(contest, step == "win", TASK.noise)
        if step == "win":
            head, head_scores = trial, scores
            outcome.keep(effect)
    return outcome


def certificate(gain: float, seed: str) -> Certificate:
    noise, now = Random(f"certificate {seed}").gauss, datetime.now(UTC)
    run = Evaluation(
        trial=0, commit="", purpose="certificate", seed=0, split="dev", started_at=now, finished_at=now
    )

    def runs(level: float) -> list[Evaluation]:
        return [run.model_copy(update={"score": level + noise()}) for _ in range(certificate_seeds(TASK))]

    return certify(TASK, head=1, baseline=0, look=1, head_runs=runs(gain), baseline_runs=runs(0))


def ever_fooled(seed: int) -> bool:
    """Whether a head with no gain gets an interval above zero on any of the nights."""
    noise = Random(f"nights {seed}").gauss
    for look in range(1, NIGHTS + 1):
        head, baseline = ([noise() for _ in range(certificate_seeds(TASK))] for _ in range(2))
        _, low, _ = interval(TASK, head, baseline, confidence_at(look))
        if low is not None and low > 0:
            return True
    return False


def _compare(outcomes: list[Outcome], theirs: list[Outcome], figure: Callable[[Outcome], float]) -> list[str]:
    """Both means, and their ratio with its standard error."""
    top, bottom = [figure(outcome) for outcome in outcomes], [figure(outcome) for outcome in theirs]
    cells = [f"{fmean(bottom):.2f}", f"{fmean(top):.2f}"]
    if fmean(bottom) <= 0:
        return [*cells, "-"]
    ratio = fmean(top) / fmean(bottom)
    error = stdev(a - ratio * b for a, b in zip(top, bottom, strict=True)) / len(top) ** 0.5 / fmean(bottom)
    return [*cells, f"{ratio:.1%} ± {error:.1%}"]


def _table(seeds: range, evaluations: float, trials: float) -> None:
    print("| world | gain: theirs | ours | ratio | unreal keeps: theirs | ours | ratio ", end="")
    print("| evaluations | improved | covered |\n" + "|---" * 10 + "|")
    for name, world in WORLDS.items():
        outcomes = [ours(world, seed, evaluations, trials) for seed in seeds]
        theirs = [keep_if_better(world, seed, evaluations, trials) for seed in seeds]
        # As in a campaign, only a head that moved is certified.
        gains = {seed: outcome.gain for seed, outcome in zip(seeds, outcomes, strict=True) if outcome.keeps}
        moved = [(gain, certificate(gain, f"{name} {trials} {seed}")) for seed, gain in gains.items()]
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
    options = parser.parse_args()
    if options.campaigns < 2:
        parser.error("--campaigns must be at least 2")
    seeds = range(options.first_seed, options.first_seed + options.campaigns)

    print(f"{len(seeds)} campaigns a world. 'Theirs' is keep-if-better. ± is a standard error.")
    print(f"\n{EVALUATIONS} evaluations in all:\n")
    _table(seeds, EVALUATIONS, math.inf)
    print(f"\n{SHORT_TRIALS} trials, with the baseline, repeats and certificate on top:\n")
    _table(seeds, math.inf, SHORT_TRIALS)
    # The bound is tight, so it takes many more campaigns to see which side of it the rate is on.
    fooled = [ever_fooled(seed) for seed in range(seeds.start, seeds.start + 10 * len(seeds))]
    rate = f"{fmean(fooled):.1%} ± {stdev(fooled) / len(fooled) ** 0.5:.1%}"
    print(f"\nOf {len(fooled)} heads with no gain, certified on {NIGHTS} nights, {rate} are ever `improved`.")


if __name__ == "__main__":
    main()
