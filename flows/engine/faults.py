"""What the loop does about faults that are no candidate's."""

import logging
from collections.abc import Hashable, Sequence

from trialforge import events
from trialforge.decide.budget import Ending
from trialforge.decide.next_trial import fresh_seed
from trialforge.errors import BadInput, HarnessFault, ModelRefused, ModelUnavailable
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.evaluate import EvaluationRequest, evaluation_step
from trialforge.flows.engine.workers import Started, Workers
from trialforge.records import Failure, Trial
from trialforge.state.fold import State
from trialforge.text import one_line

log = logging.getLogger(__name__)
IN_A_ROW = 3
_HEAD_CHECK = "head"


def handle_step_error(campaign: Campaign, key: Hashable, done: Started) -> None:
    """Take a finished step's error, if it had one. A model's fault leaves its trial for the next run."""
    try:
        done.result()
    except ModelUnavailable as error:
        campaign.outage = Ending("model_unavailable", str(error))
    except BadInput as error:
        campaign.halt(Ending("model_refused" if isinstance(error, ModelRefused) else "bad_input", str(error)))
    except Exception as error:
        # A bug that one proposal sets off is labelled like any fault of ours, or no run would get past it.
        log.error("A fault of the harness: %s", error, exc_info=not isinstance(error, HarnessFault | OSError))
        if not isinstance(key, int):
            raise
        if campaign.state.trials[key].kind == "merge" and isinstance(error, HarnessFault | OSError):
            campaign.halt(
                Ending("harness_fault", str(error))
            )  # it stays pending, or its winner would be lost
            return
        failure = Failure(label="harness_abort", feedback=f"{type(error).__name__}: {error}")
        campaign.ledger.record(events.Decided(trial=key, status="failed", failure=failure))


def circuit_breaker(state: State) -> Ending | None:
    if state.aborts_in_a_row >= IN_A_ROW:
        last = state.trials[state.by_label["harness_abort"][-1]].failure
        cause = last.feedback if last else ""
        return Ending(
            "harness_fault", f"{IN_A_ROW} trials in a row met a fault of the harness. The last: {cause}"
        )
    if state.head_failure:
        reason = (
            f"The scorer crashed {IN_A_ROW} times in a row, and the head no longer scores either "
            f"({state.head_failure.feedback}) Correct the task; `trialforge show {state.name} {state.head.number}` "
            "has the scorer's log."
        )
        return Ending("task_fault", reason)
    return None


def unless_nothing_proposed(ending: Ending, trials: Sequence[Trial]) -> Ending:
    """A run whose specialists were asked and never made an edit has failed, whichever bound ended it."""
    answered = [trial for trial in trials if trial.kind == "proposal" and trial.specialist and trial.proposal]
    empty = [trial.failure for trial in answered if trial.failure and trial.failure.label == "no_edit"]
    if not empty or len(empty) < len(answered) or ending.end in (*events.FAILED_ENDS, "stopped"):
        return ending
    return Ending(
        "no_proposals",
        f"No specialist made an edit in this run. Trial {answered[-1].number}, by {answered[-1].specialist}: "
        f"{one_line(empty[-1].feedback, 500)}",
    )


def check_scorer(campaign: Campaign, workers: Workers) -> None:
    """After a run of scorer crashes, score the head again to learn whose fault they are."""
    state = campaign.state
    if state.scorer_crashes_in_a_row >= IN_A_ROW and _HEAD_CHECK not in workers.running:
        seed = fresh_seed(state.seed, state.head.number, len(state.head.evaluations))
        workers.start(
            _HEAD_CHECK, evaluation_step(campaign, EvaluationRequest(state.head.number, "repeat", seed))
        )
