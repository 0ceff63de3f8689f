"""Reads from the state what a pending trial needs next, so that a continued run needs no memory of its own."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from trialforge import events
from trialforge.changes import SeedPlace
from trialforge.config.task import Task
from trialforge.decide.certifying.frugal import rationed
from trialforge.decide.next_step import decide
from trialforge.decide.next_trial import fresh_seed
from trialforge.records import Failure, Purpose, Split, Trial, present
from trialforge.state.fold import State

PERSON = "user"
"""The specialist's name on a trial that a person submits."""


@dataclass(frozen=True)
class EvaluationRequest:
    """An evaluation that is asked for."""

    trial: int
    purpose: Purpose
    seed: int
    split: Split = "dev"
    rival: int | None = None
    reseed: tuple[SeedPlace, ...] = ()
    """The seeds in the code to vary, in the copy that runs."""


Need = Literal["proposal", "commit"] | EvaluationRequest | events.Won | events.Decided


def next_need(state: State, task: Task, team: Container[str], trial: Trial, price: float = 1) -> Need:
    number = trial.number
    if trial.proposal is None:
        if (
            trial.specialist in team
            or trial.specialist == PERSON
            or trial.kind == "merge"
            or number in state.drafts
        ):
            return "proposal"
        feedback = f"{trial.specialist} had not proposed yet, and does not play in this run."
        return events.Decided(trial=number, status="discard", feedback=feedback)
    if trial.commit is None and trial.tree is not None:
        return "commit"
    return contest_need(state, task, trial, price)


def contest_need(
    state: State, task: Task, trial: Trial, price: float
) -> EvaluationRequest | events.Won | events.Decided:
    """For a trial that has been submitted. `price` is what a new candidate costs, in evaluations."""
    number = trial.number
    if failure := failure_of(state, trial):
        return events.Decided(trial=number, status="failed", failure=failure)

    base = state.trials[present(trial.base)]
    decision = decide(trial, base, task, state.experience, price)
    decision = rationed(decision, trial, state, task)
    words = "".join(run.feedback for run in trial.full_runs[:1])
    reason = decision.reason + (f" The scorer said: {words}" if words else "")
    match decision.action:
        case "win":
            return events.Won(trial=number, reason=reason)
        case "discard":
            return events.Decided(trial=number, status="discard", feedback=reason, promise=decision.promise)
        case "disqualify":
            return events.Decided(trial=number, status="failed", failure=decision.failure)
        case "run" | "proxy":
            purpose: Purpose = (
                "proxy" if decision.action == "proxy" else "repeat" if trial.scores else "search"
            )
            return EvaluationRequest(number, purpose, fresh_seed(state.seed, number, len(trial.evaluations)))
        case "run_base" | "proxy_base":
            seed = fresh_seed(state.seed, base.number, len(base.evaluations), number)
            purpose = "proxy" if decision.action == "proxy_base" else "repeat"
            return EvaluationRequest(base.number, purpose, seed, rival=number)


def failure_of(state: State, trial: Trial) -> Failure | None:
    """What has gone wrong with a pending trial so far."""
    in_runs = next((run.failure for run in trial.evaluations if run.failure), None)
    return trial.failure or (state.preflights.get(trial.tree) if trial.tree else None) or in_runs
