import subprocess
import sys
from random import Random

import numpy as np
import pytest
from scipy.stats import norm

from tests.support.contests import Campaign, a_task, a_trial, in_turn, noisy
from trialforge.records import Failure
from trialforge.stats.effect_prior import EFFECTS, FIRST_GUESS, posterior
from trialforge.stats.estimates import Experience


def after_groups(*groups):
    experience = Experience()
    for number, group in enumerate(groups):
        experience = experience.after(a_trial(number, group), None, 1)
    return experience


def helping(experience):
    return sum(share for share, effect in zip(experience.shares, EFFECTS, strict=True) if effect > 0)


def test_the_noise_is_the_pooled_deviation_of_repeats_unless_it_is_stated():
    assert Experience().noise(None) is None
    assert after_groups([1, 2, 3]).noise(None) == pytest.approx(1)
    assert after_groups([1, 2, 3], [50], [10, 14]).noise(None) == pytest.approx((10 / 3) ** 0.5)
    assert after_groups([1, 2, 3]).noise(0.25) == 0.25
    assert after_groups([4, 4, 4]).noise(None) == 0


def test_a_diverged_run_does_not_wreck_the_noise():
    assert after_groups([1, 2, 1e9]).noise(None) < 2
    assert after_groups([1, 2, 3], [5, -1e9], [7, 8]).noise(None) < 2


def test_the_noise_that_a_campaign_measures_is_near_the_truth():
    campaign, random = Campaign(a_task(), noisy(0, 0, 3)), Random(0)
    for trial in range(200):
        campaign.contest(noisy(random.gauss(trial / 4, 3), trial, 3))
    assert campaign.experience.noise(None) == pytest.approx(3, rel=0.25)


def test_a_catastrophic_edit_counts_as_one_bad_edit():
    def after(score):
        campaign = Campaign(a_task(), in_turn(-1, 0, 1))
        campaign.contest(in_turn(score))
        return campaign.experience

    assert after(-1e30) == after(-100)
    assert after(-1e30).levels[0].mean == pytest.approx(0, abs=0.05)


def test_the_share_of_good_edits_is_learnt():
    rich, poor = (Campaign(a_task(noise=1), noisy(0, 0)) for _ in range(2))
    for trial in range(1, 60):
        rich.contest(noisy(4 * trial, trial))
        poor.contest(noisy(-4, trial))
    assert helping(poor.experience) < helping(Experience()) / 2 < 0.6 < helping(rich.experience)


def test_merges_ablations_and_failures_are_not_draws_of_an_edit():
    base = a_trial(0, [-1, 0, 1])
    start = Experience().after(base, None, 1)
    disqualified = a_trial(1, [9]).model_copy(update={"failure": Failure(label="disqualified", feedback="")})
    for trial in (a_trial(1, [9], "merge"), a_trial(1, [9], "ablation"), a_trial(1), disqualified):
        assert start.after(trial, base, 1).shares == start.shares
    assert start.after(a_trial(1, [9]), base, 1).shares != start.shares


def test_experience_does_not_grow_with_the_campaign():
    campaign, sizes = Campaign(a_task(), noisy(0, 0)), []
    for trial in range(1, 601):
        campaign.contest(noisy(1.5 * trial, trial))
        sizes.append(len(repr(campaign.experience)))
    assert sizes[-1] < 1.2 * sizes[300]


@pytest.mark.parametrize("lead", [-3, 0.5, 2.5])
def test_the_closed_form_agrees_with_numerical_integration(lead):
    head = np.linspace(-6, 6, 241)[:, None]
    steps = np.linspace(-6, 6, 1201)
    gain = np.concatenate([effect * (1 + 0.4 * steps) for effect in EFFECTS])
    real = np.repeat(np.array(EFFECTS) > 0, len(steps))
    prior = np.concatenate([share * norm.pdf(steps) for share in FIRST_GUESS])
    weights = prior * np.exp(-(head**2) / (2 * 0.3) - (lead - head - gain) ** 2 / (2 * 0.5))

    def mean(values):
        return (weights * values).sum() / weights.sum()

    found = posterior(FIRST_GUESS, lead, 0.5, 0.3)
    assert found.real == pytest.approx(mean(real))
    for estimate, truth in ((found.candidate, head + gain), (found.head, head)):
        error = truth - mean(truth)
        expected = (mean(truth), mean(error**2), mean(error * gain), mean(error * real))
        assert estimate == pytest.approx(expected, abs=1e-6)


def test_deciding_loads_neither_numpy_nor_scipy():
    code = (
        "import sys, trialforge.decide.next_step, trialforge.decide.certifying.certificate; "
        "print({'numpy', 'scipy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
