from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.contests import Campaign, a_task, a_trial, in_turn, noisy
from trialforge.decide.next_step import baseline_runs, decide, decide_baseline, head_estimate, noise_warning
from trialforge.stats.estimates import Experience

PROXY = {"proxy": {"command": "true"}}


def measured(**keys):
    """A campaign whose baseline scores 0 with a noise of 1."""
    return Campaign(a_task(**keys), in_turn(-1, 1, 0))


def test_the_baseline_runs_on_several_seeds_unless_the_task_is_exact():
    assert len(Campaign(a_task(seeds={"baseline": 4}), noisy(0, 1)).head.scores) == 4
    assert len(Campaign(a_task(noise=0), in_turn(1)).head.scores) == baseline_runs(a_task(noise=0)) == 1


def test_a_baseline_that_never_varies_gets_a_warning_with_both_cures():
    warning = noise_warning(a_trial(results=[0.3, 0.1 + 0.2, 0.3]), a_task())
    assert "TRIAL_SEED" in warning and "noise: 0" in warning
    assert noise_warning(a_trial(results=[1e-30, 2e-30]), a_task()) is None
    assert noise_warning(a_trial(results=[1, 1]), a_task(noise=0)) is None


def test_a_clear_loser_costs_one_evaluation():
    campaign = measured()
    assert campaign.contest(in_turn(-3)) == ["run", "discard"]
    assert campaign.decision.reason == "No better: score -3 against the head's 0 (noise 1)."


def test_a_clear_winner_costs_one_evaluation_once_the_noise_is_known():
    assert measured(noise=1).contest(in_turn(8)) == ["run", "win"]
    assert measured().contest(in_turn(8, 9)) == ["run", "run", "win"]


def test_a_close_call_is_repeated_and_the_repeats_decide():
    assert measured(noise=1).contest(in_turn(2, -1)) == ["run", "run", "discard"]
    assert measured(noise=1).contest(in_turn(2, 3.5)) == ["run", "run", "win"]


@pytest.mark.parametrize(("score", "end"), [(0.999999, "win"), (1, "discard"), (1.000001, "discard")])
def test_an_exact_task_runs_once_and_needs_a_strict_gain(score, end):
    assert Campaign(a_task("minimize", noise=0), in_turn(1)).contest(in_turn(score)) == ["run", end]


def test_a_reason_has_enough_digits_to_show_the_difference():
    campaign = Campaign(a_task("minimize", noise=0), in_turn(16_000_001))
    campaign.contest(in_turn(16_000_000))
    assert campaign.decision.reason == "Better: score 16000000 against the head's 16000001."


def test_a_gain_below_the_least_worth_having_is_not_kept():
    assert Campaign(a_task(noise=0, min_gain=0.1), in_turn(0.2)).contest(in_turn(0.3))[-1] == "win"
    assert Campaign(a_task(noise=0, min_gain=0.1), in_turn(0.2)).contest(in_turn(0.29))[-1] == "discard"
    campaign = measured(noise=1, min_gain=50)
    assert campaign.contest(in_turn(45)) == ["run", "discard"]
    assert "least gain" in campaign.decision.reason
    assert campaign.contest(in_turn(55)) == ["run", "win"]


def test_without_any_variance_a_gain_is_confirmed_once_and_a_tie_is_dropped():
    campaign = Campaign(a_task(), in_turn(5))
    assert campaign.contest(in_turn(5)) == ["run", "discard"]
    assert campaign.contest(in_turn(6)) == ["run", "run", "win"]
    assert campaign.contest(in_turn(7, 3))[-1] == "discard"


def test_a_merge_gets_the_benefit_of_the_doubt_but_is_measured():
    assert measured(noise=1).contest(in_turn(1.1))[-1] == "discard"
    assert measured(noise=1).contest(in_turn(1.1), kind="merge")[-1] == "win"
    assert measured(noise=1).contest(in_turn(-3), kind="merge") == ["run", "discard"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e150, 0), (1, -1e6), (-1, 0), (-1e-9, 1e-6)])
def test_decisions_do_not_depend_on_the_unit_the_origin_or_the_direction(scale, shift):
    def actions(scale, shift):
        random = Random(3)

        def recipe(level):
            return lambda: shift + scale * random.gauss(level, 1)

        campaign = Campaign(a_task("maximize" if scale > 0 else "minimize"), recipe(0))
        return [campaign.contest(recipe(random.gauss(trial / 8, 2))) for trial in range(40)]

    assert actions(scale, shift) == actions(1, 0)


def test_the_estimate_of_a_head_takes_back_the_luck_that_promoted_it():
    errors, naive = [], []
    for seed in range(150):
        campaign = Campaign(a_task("minimize", noise=1), noisy(0, f"base {seed}"))
        if campaign.contest(noisy(-1.5, seed))[-1] == "win":
            errors.append(head_estimate(campaign.head, campaign.task, campaign.experience) + 1.5)
            naive.append(campaign.head.score + 1.5)
    assert fmean(naive) < -0.5
    assert abs(fmean(errors)) < 0.65 * abs(fmean(naive))


def test_a_keep_always_scores_better_than_the_runs_of_the_head():
    for seed in range(10):
        campaign = Campaign(a_task(), noisy(0, seed))
        for trial in range(30):
            head = campaign.head
            actions = campaign.contest(noisy(0, f"{seed} {trial}"))
            if actions[-1] == "win" and "run_base" not in actions:
                assert campaign.head.score > head.score


def test_a_diverged_run_of_the_baseline_does_not_let_a_worse_recipe_win():
    campaign = Campaign(a_task("minimize"), in_turn(1.0, 500, 1.1, 1.05))
    assert campaign.contest(noisy(2, 0, 0.05))[-1] == "discard"
    assert campaign.contest(noisy(0.5, 0, 0.05))[-1] == "win"


def test_one_freak_run_does_not_make_a_head_unbeatable():
    campaign = measured(noise=1)
    assert campaign.contest(in_turn(100, 0.5, -0.5, 0))[-1] == "win"
    assert "win" in [campaign.contest(noisy(8, trial))[-1] for trial in range(20)]


def test_gains_are_still_found_after_the_noise_has_shrunk():
    found = 0
    for seed in range(20):
        campaign = Campaign(a_task("minimize"), noisy(100, seed, 5))
        for trial in range(30):
            campaign.contest(noisy(100, f"early {seed} {trial}", 5))
        campaign.contest(noisy(1, f"leap {seed}", 0.05))
        for trial in range(6):
            campaign.contest(noisy(1.3, f"late {seed} {trial}", 0.05))
        found += campaign.contest(noisy(0.7, f"gain {seed}", 0.05))[-1] == "win"
    assert found >= 18


RESULTS = st.lists(
    st.floats(-1e100, 1e100) | st.floats(-3, 3) | st.sampled_from([0, 1]), min_size=1, max_size=8
)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(RESULTS, st.lists(RESULTS, max_size=5), st.sampled_from([None, 1e-3, 1]), st.booleans(), st.booleans())
def test_every_contest_ends_also_when_the_head_starts_to_crash(baseline, candidates, noise, timed, crashes):
    task = a_task(metric="run_seconds" if timed else "score", noise=noise, gates={"score": ">= 0"})
    campaign = Campaign(task, in_turn(*baseline))
    for results in candidates:
        if crashes:
            campaign.recipe = in_turn(None)
        assert campaign.contest(in_turn(*results))[-1] in ("win", "discard", "disqualify")


def gated(*accuracies, score=10):
    return in_turn(*({"score": score, "accuracy": accuracy} for accuracy in accuracies))


def with_gate():
    return Campaign(a_task(noise=1, gates={"accuracy": ">= 0.96"}), gated(0.97, 0.98, 0.99, score=0))


def test_a_gate_that_clearly_fails_disqualifies_at_once_with_its_numbers():
    campaign = with_gate()
    assert campaign.contest(gated(0.5)) == ["run", "disqualify"]
    failure = campaign.decision.failure
    assert (failure.label, failure.measured, failure.limit) == ("disqualified", 0.5, 0.96)
    assert failure.feedback == "accuracy was 0.5, and the gate is >= 0.96."


def test_a_close_gate_is_judged_on_the_mean_of_repeats():
    assert with_gate().contest(gated(0.955, 0.975))[-1] == "win"
    assert with_gate().contest(gated(0.965, 0.945))[-1] == "disqualify"
    assert with_gate().contest(gated(0.96))[-1] == "win"
    assert with_gate().contest(gated(1)) == ["run", "win"]


def test_a_close_gate_buys_a_loser_no_repeat():
    assert with_gate().contest(gated(0.961, score=-10)) == ["run", "discard"]


def test_a_gate_on_a_missing_number_is_not_passed():
    campaign = with_gate()
    assert campaign.contest(in_turn(10)) == ["run", "disqualify"]
    assert "not among" in campaign.decision.reason


def test_the_baseline_is_held_to_the_gates_on_its_mean():
    task = a_task(gates={"score": "> 1"})
    assert decide_baseline(a_trial(results=[0, 2, 2]), task).action == "win"
    assert decide_baseline(a_trial(results=[2, 0, 0]), task).failure.label == "disqualified"


def test_only_promising_candidates_get_the_full_run():
    campaign = Campaign(a_task(noise=1, stages=PROXY), in_turn(0), proxy=in_turn(-50))
    assert campaign.contest(in_turn(9), proxy=in_turn(-60)) == ["proxy", "proxy_base", "discard"]
    assert campaign.contest(in_turn(9), proxy=in_turn(-51)) == ["proxy", "run", "win"]
    assert campaign.contest(in_turn(19), kind="merge") == ["run", "win"]


def test_a_fifth_of_those_that_the_proxy_rejects_are_run_anyway():
    campaign = Campaign(a_task(noise=0, stages=PROXY), in_turn(0), proxy=in_turn(0))
    audited = [trial for trial in range(100) if "run" in campaign.contest(in_turn(-1), proxy=in_turn(-1))]
    assert 18 <= len(audited) <= 22
    assert {trial % 5 for trial in audited} == set(range(5))


def test_a_head_whose_proxy_crashes_screens_nobody_out():
    campaign = Campaign(a_task(noise=0, stages=PROXY), in_turn(0), proxy=in_turn(None))
    assert campaign.contest(in_turn(1), proxy=in_turn(-9)) == ["proxy", "proxy_base", "run", "win"]


def test_a_head_without_a_score_is_measured_before_it_is_compared():
    assert decide(a_trial(1, [1]), a_trial(), a_task(noise=0), Experience()).action == "run_base"


def test_a_small_gain_that_many_rivals_share_is_not_taken_for_an_unlucky_head():
    campaign = Campaign(a_task(noise=1), in_turn(-1, 1, 0))
    slowly_better = (in_turn(min(1.5, trial / 30)) for trial in range(100))
    assert any(campaign.contest(rival)[-1] == "win" for rival in slowly_better)
