"""What a repeat is worth beside a new proposal, and what to do next about a close call that was discarded."""

from collections.abc import Sequence
from statistics import fmean, median

from trialforge import events
from trialforge.config.task import Task
from trialforge.decide.budget import usual_seconds
from trialforge.decide.trial_plan import EvaluationRequest, contest_need
from trialforge.state.fold import State
from trialforge.stats.promotion import PLAYOFF_RUNS, PLAYOFF_SHARE

SECONDS_PER_DOLLAR = 1800
"""A slot is taken to cost $2 an hour, about the rent of one GPU."""
_QUICK_SECONDS = 3
_RECENT = 12


def slowness(state: State, proposal_seconds: Sequence[float]) -> float:
    """How many evaluations fit in the time of a proposal. 0 for one so quick that no slot waits for it."""
    proposing, usual = median(proposal_seconds or [0]), usual_seconds(state)
    return proposing / usual if usual and proposing >= _QUICK_SECONDS else 0


def proposal_price(state: State, slow: float, slots: int) -> float:
    """What a new candidate costs, in evaluations: the time until the next one arrives, and the models' bill."""
    under_way = sum(state.trials[number].proposal is None for number in state.pending)
    costs = [
        trial.cost_usd for trial in state.trials[-_RECENT:] if trial.kind == "proposal" and trial.proposal
    ]
    usual = usual_seconds(state)
    bill = fmean(costs) * SECONDS_PER_DOLLAR / usual if costs and usual else 0
    return max(1, slow / max(1, under_way / slots)) + bill


def runs_held_for_playoff(state: State, room: Sequence[float]) -> int:
    """`room` holds the time and the evaluator time that the search began with."""
    if state.frugal or not state.current.contenders or not (usual := usual_seconds(state)):
        return 0
    return int(min(PLAYOFF_RUNS, PLAYOFF_SHARE * min(room) / usual))


def by_promise(state: State) -> list[int]:
    contenders = state.current.contenders
    return sorted(contenders, key=lambda number: -contenders[number])


def contender_need(
    state: State, task: Task, number: int, price: float
) -> EvaluationRequest | events.Won | events.Dismissed:
    need = contest_need(state, task, state.trials[number], price)
    if isinstance(need, events.Decided):
        return events.Dismissed(trial=number, failure=need.failure, feedback=need.feedback)
    return need
