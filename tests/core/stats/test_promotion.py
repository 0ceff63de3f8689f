import math
from random import Random

import pytest

from benchmarks.promotion import TASK, WORLDS
from benchmarks.promotion_worlds import Outcome, keep_if_better, ours
from tests.support.contests import Campaign


def through_decide(world, seed, trials):
    noise, outcome = Random(f"repeats {seed}").gauss, Outcome(evaluations=13)

    def recipe(level, *first):
        lucks = list(first)
        return lambda: level + (lucks.pop() if lucks else noise())

    campaign = Campaign(TASK, recipe(0))
    for _, (effect, luck) in zip(range(trials), world.edits(seed), strict=False):
        *runs, end = campaign.contest(recipe(outcome.gain + effect, luck))
        outcome.evaluations += len(runs)
        if end == "win":
            outcome.keep(outcome.gain + effect)
    return outcome


@pytest.mark.parametrize("world", WORLDS)
def test_the_benchmark_simulates_the_rule_that_campaigns_use(world):
    for seed in range(3):
        assert ours(WORLDS[world], seed, math.inf, 100, playoff=False) == through_decide(
            WORLDS[world], seed, 100
        )


@pytest.mark.parametrize(
    ("world", "share"), [("noise", 0), ("rich", 0.7), ("sparse", 0.85), ("plateau", 1.2)]
)
def test_the_rule_keeps_the_gain_and_few_keeps_that_are_not_real(world, share):
    mine = [ours(WORLDS[world], seed, 300) for seed in range(20)]
    theirs = [keep_if_better(WORLDS[world], seed, 300) for seed in range(20)]
    assert sum(outcome.gain for outcome in mine) >= share * sum(outcome.gain for outcome in theirs)
    # So few campaigns cannot tell a quarter from a third; the benchmark does.
    assert sum(outcome.unreal for outcome in mine) <= sum(outcome.unreal for outcome in theirs) / 3
