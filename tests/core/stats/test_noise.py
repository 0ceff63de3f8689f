"""Noise belongs to a recipe. The cases are those of real campaigns."""

from dataclasses import replace
from itertools import cycle

import pytest

from tests.support.contests import Campaign, a_task, in_turn, noisy
from trialforge.stats.estimates import Experience


def after(*groups):
    experience = Experience()
    for number, group in enumerate(groups):
        experience = experience.with_runs(number, group)
    return experience


def test_a_recipe_borrows_its_noise_until_its_own_runs_belie_it():
    known = after(*[[0, 1, 2]] * 10)
    assert known.noise_of([5], None) == pytest.approx(1, rel=0.05)
    assert known.noise_of([5, 5.5], None) == pytest.approx(1, rel=0.1)
    assert known.noise_of([5, 5.01, 5.02, 5.01], None) < 0.05
    assert known.noise_of([5, 25, -10], None) > 10
    assert known.noise_of([5, 5], None) > 0.3, "a coarse metric ties by chance"
    assert known.noise_of([5, 5.01, 5.02], 2) == 2


def test_a_calm_family_is_not_judged_by_the_noise_of_older_recipes():
    campaign = Campaign(a_task(), noisy(0.9, 0, 0.005))
    old, family = [[0.78, 0.8, 0.82]] * 8, [[0.895, 0.9, 0.905]] * 3
    campaign.experience, campaign.trials = after(*old, *family), 20
    campaign.head = campaign.head.model_copy(update={"number": 10})
    assert campaign.experience.noise(None) == pytest.approx(0.005, rel=0.3)
    assert campaign.contest(noisy(0.925, 1, 0.005))[-1] == "win"


def test_calm_children_of_a_noisy_baseline_are_not_all_discarded():
    campaign = Campaign(a_task(), cycle([0.71, 0.9, 0.805]).__next__)
    for trial, level in enumerate([0.83, 0.82, 0.85, 0.84, 0.86, 0.89, 0.90]):
        campaign.contest(noisy(level, trial, 0.005))
    assert campaign.head.score > 0.88


def test_a_record_that_repeats_beats_a_head_that_only_sometimes_comes_near_it():
    campaign = Campaign(a_task(seeds={"baseline": 2}), cycle([2.635977, 2.630564]).__next__)
    campaign.experience, campaign.trials = after(*[[2.6, 2.6045, 2.609]] * 8), 20
    campaign.head = campaign.head.model_copy(update={"number": 10})
    campaign.experience = replace(campaign.experience, unrepeated=8)  # so that it runs twice, as it did
    assert campaign.contest(in_turn(2.635983))[-1] == "win"
