from itertools import count
from random import Random

import pytest

from tests.support.contests import Campaign, a_task, in_turn, noisy

TASK = a_task("minimize", "run_seconds")


def test_a_faster_candidate_wins_in_alternation_with_the_head():
    campaign = Campaign(TASK, noisy(10, 0, 0.1))
    assert campaign.contest(noisy(8, 1, 0.1)) == ["run", "run_base"] * 4 + ["win"]


def test_a_clearly_slower_candidate_costs_one_run():
    assert Campaign(TASK, noisy(10, 0, 0.1)).contest(noisy(12, 1, 0.1)) == ["run", "discard"]


def test_a_machine_that_was_busy_during_the_baseline_promotes_nobody():
    campaign = Campaign(TASK, noisy(30, 0, 0.1))
    campaign.recipe = noisy(10, 1, 0.1)
    assert {campaign.contest(noisy(10.1, trial, 0.1))[-1] for trial in range(30)} == {"discard"}


@pytest.mark.parametrize("drift", [-1, 1])
def test_load_that_drifts_promotes_nobody(drift):
    clock = count()

    def run():
        return 100 + drift * next(clock)

    assert Campaign(TASK, run).contest(run)[-1] == "discard"


def bursty(seconds, random):
    return lambda: random.gauss(seconds, 0.1) + (5 if random.random() < 0.25 else 0)


def test_bursts_of_load_hardly_ever_promote_an_equal():
    random = Random(0)
    ends = [Campaign(TASK, bursty(10, random)).contest(bursty(10, random))[-1] for _ in range(300)]
    assert ends.count("win") <= 6


def test_one_burst_does_not_sink_a_real_gain():
    campaign = Campaign(TASK, noisy(10, 0, 0.1))
    assert campaign.contest(in_turn(8, 15, 8.1, 7.9))[-1] == "win"


def test_a_head_that_cannot_be_timed_loses_to_nobody():
    campaign = Campaign(TASK, in_turn(10, 11, 12, None))
    assert campaign.contest(in_turn(1)) == ["run", "run_base", "run_base", "discard"]
