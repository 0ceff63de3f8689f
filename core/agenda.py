"""What to try next: who proposes, on which code, and with which seed."""

import hashlib
from collections.abc import Sequence

from trialforge.events import TrialStarted
from trialforge.records import Trial
from trialforge.state import State
from trialforge.task import Task
from trialforge.team import LlmSpec, SpecialistSpec, TunerSpec

STRIKES = 3
"""A command or a tuner that gives up this often in a row sits out the rest of the run."""
NEAR_MISS = 0.25
"""As a share of the limit."""


def fresh_seed(campaign_seed: int, *place: object) -> int:
    """The same for the same place, so that a continued run asks for what the killed one asked for."""
    return int.from_bytes(hashlib.sha256(repr((campaign_seed, *place)).encode()).digest()[:4]) >> 1


def is_benched(state: State, specialist: SpecialistSpec) -> bool:
    own = state.by_specialist.get(specialist.name, [])[-4 * STRIKES :]
    proposals = [state.trials[number].proposal for number in own if number >= state.first_trial_of_run]
    latest = [proposal for proposal in proposals if proposal][-STRIKES:]
    struck_out = len(latest) == STRIKES and all(proposal.gave_up for proposal in latest)
    return struck_out and not isinstance(specialist, LlmSpec)


def next_trial(state: State, task: Task, team: Sequence[SpecialistSpec]) -> TrialStarted | None:
    """The turn goes to whoever has waited longest. None when all are benched."""
    playing = [specialist for specialist in team if not is_benched(state, specialist)]
    if not playing:
        return None
    specialist = min(playing, key=lambda each: trial.number if (trial := _last_proposal(state, each)) else -1)
    head, last = state.head.number, _last_proposal(state, specialist)
    parent, reason = head, "Its turn, on the head."
    if (
        task.follow_ups
        and task.control != "no_lineage"
        and last
        and last.parent == head
        and not isinstance(specialist, TunerSpec)
        and _mendable(last)
    ):
        parent, reason = last.number, f"A follow-up to mend trial {last.number}."
    return TrialStarted(
        trial=len(state.trials),
        kind="proposal",
        parent=parent,
        base=head,
        specialist=specialist.name,
        reason=reason,
    )


def would_repeat_itself(state: State, team: Sequence[SpecialistSpec], trial: TrialStarted) -> bool:
    """A tuner that has not yet submitted one idea would have the same one again. It is quick, so it can wait."""
    tuners = {specialist.name for specialist in team if isinstance(specialist, TunerSpec)}
    unsubmitted = {
        state.trials[number].specialist for number in state.pending if not state.trials[number].commit
    }
    return trial.specialist in tuners & unsubmitted


def _last_proposal(state: State, specialist: SpecialistSpec) -> Trial | None:
    own = (state.trials[number] for number in reversed(state.by_specialist.get(specialist.name, [])))
    return next((trial for trial in own if trial.kind == "proposal"), None)


def _mendable(trial: Trial) -> bool:
    failure = trial.failure
    if failure is None or trial.status != "failed":
        return False
    # An overrun is no known near miss: it was stopped at the limit, however far it had to go.
    if failure.label in ("size_blocked", "disqualified") and failure.measured is not None and failure.limit:
        return abs(failure.measured / failure.limit - 1) <= NEAR_MISS
    return failure.label == "crash"
