"""What each keep earned: the head is measured with that one edit left out."""

import threading

from trialforge import events
from trialforge.decide.budget import Ending
from trialforge.decide.certifying.certificate import interval
from trialforge.decide.gates import read_gates
from trialforge.decide.next_trial import fresh_seed
from trialforge.decide.trial_plan import EvaluationRequest, failure_of
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.evaluating.measure import measure_all
from trialforge.flows.engine.merge_queue import keep
from trialforge.flows.engine.workers import Launch
from trialforge.lineage.git.merge import Conflict, merge
from trialforge.records import Evaluation, Failure, Proposal, Trial, present
from trialforge.state.ancestry import edit_of

CONFIDENCE = 0.95


def ablate(campaign: Campaign, launch: Launch, *, drop: bool) -> Ending | None:
    """With `drop`, a keep that earns nothing leaves the head before the next is tried, since two may cover
    for each other. Gives the end that cut it short, if one did."""
    state, task = campaign.state, campaign.task
    keeps = [state.trials[number] for number in state.head_edits]
    if not keeps:
        return None
    seeds = [
        fresh_seed(state.seed, "ablation", len(state.trials), index)
        for index in range(1 if task.noise == 0 else task.seeds.certificate)
    ]
    if ending := measure_all(
        campaign, launch, [EvaluationRequest(state.head.number, "ablation", seed) for seed in seeds]
    ):
        return ending
    whole = state.side_runs[-len(seeds) :]
    if failed := next((run.failure for run in whole if run.failure), None):
        return Ending("task_fault", f"The head itself failed with {failed.label}: {failed.feedback}")

    for kept in reversed(keeps):
        number = _start_without(campaign, kept)
        orders = [
            EvaluationRequest(number, "repeat" if index else "search", seed)
            for index, seed in enumerate(seeds)
        ]
        if not state.trials[number].failure and (ending := measure_all(campaign, launch, orders)):
            return ending
        without = state.trials[number]
        result = events.Ablated(head=state.head.number, keep=kept.number, trial=number)
        if failure := failure_of(state, without) or _failed_gate(campaign, without):
            feedback = f"The head does not stand without it. {failure.feedback}"
            result = result.model_copy(update={"feedback": feedback})
            campaign.ledger.record(result, events.Decided(trial=number, status="failed", failure=failure))
            continue
        earned, low, high = interval(task, _by_seed(whole), _by_seed(without.full_runs), CONFIDENCE)
        measured = {"seeds": len(seeds), "earned": earned + 0.0, "low": low, "high": high}
        campaign.ledger.record(result.model_copy(update=measured))
        feedback = f"Trial {kept.number} earns {earned + 0.0:.4g}."
        if drop and earned <= task.min_gain:
            keep(campaign.ledger, campaign.repository, number, f"{feedback} It is dropped.")
            whole = without.full_runs
        else:
            campaign.ledger.record(events.Decided(trial=number, status="discard", feedback=feedback))
    return None


def _start_without(campaign: Campaign, kept: Trial) -> int:
    state, head = campaign.state, campaign.state.head
    number, (before, after) = len(state.trials), edit_of(state.trials, kept)
    tree = merge(campaign.repository, present(after.commit), present(head.commit), present(before.commit))
    proposed = events.Proposed(
        trial=number, proposal=Proposal(hypothesis=f"Leave out the edit of trial {kept.number}.")
    )
    if isinstance(tree, Conflict):
        failure = Failure(label="merge_conflict", feedback=f"A later keep builds on it. {tree.feedback}")
        proposed = proposed.model_copy(update={"failure": failure})
    else:
        proposed = proposed.model_copy(update={"tree": tree})
    campaign.ledger.record(
        events.TrialStarted(trial=number, kind="ablation", parent=head.number, base=head.number), proposed
    )
    if proposed.tree:
        campaign.submissions.submit(state.trials[number], threading.Event())
    return number


def _failed_gate(campaign: Campaign, trial: Trial) -> Failure | None:
    readings = read_gates(campaign.task, [run.metrics for run in trial.full_runs])
    return next((reading.failure() for reading in readings if not reading.passes), None)


def _by_seed(runs: list[Evaluation]) -> list[float]:
    return [run.score for run in sorted(runs, key=lambda run: run.seed) if run.score is not None]
