"""Runs the head again from its commit, on a seed that the journal has a score for."""

import math

from trialforge.decide.trial_plan import EvaluationRequest
from trialforge.errors import TrialforgeError
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.evaluating.measure import measure_all
from trialforge.flows.engine.workers import in_thread

DEVIATIONS = 5
"""Threads, GPUs and clocks make one seed's runs differ, though hardly by more than two seeds' do."""
TIME_TOLERANCE = 0.25


def replay_head(campaign: Campaign) -> tuple[bool, str]:
    """Whether the two scores agree, and the comparison in words."""
    state = campaign.state
    recorded = next(run for run in state.head.full_runs if run.score is not None)
    if ending := measure_all(
        campaign, in_thread, [EvaluationRequest(recorded.trial, "replay", recorded.seed)]
    ):
        raise TrialforgeError(f"The replay did not finish. {ending.reason}")
    again, what = state.side_runs[-1], f"The replay of trial {recorded.trial} on seed {recorded.seed}"
    if again.score is None or recorded.score is None:
        return False, f"{what} failed. {again.failure.feedback if again.failure else ''}"
    if math.isclose(again.score, recorded.score, rel_tol=1e-9):
        return True, f"{what} gave the recorded score, {recorded.score:.9g}."
    allowed = max(
        DEVIATIONS * (state.noise or 0), TIME_TOLERANCE * recorded.score if campaign.task.timed else 0
    )
    agrees = abs(again.score - recorded.score) <= allowed
    scores = f"{again.score:.9g} for the recorded {recorded.score:.9g}"
    verdict = "within" if agrees else "beyond"
    return (
        agrees,
        f"{what} gave {scores}, {verdict} the {allowed:.3g} that noise allows.",
    )
