"""Released functions that took a whole campaign. Only core/released_paths.py leads here."""

import threading
from functools import partial

from trialforge import events
from trialforge.decide.trial_plan import EvaluationRequest, next_need
from trialforge.evaluators.forwarding import Call
from trialforge.flows.engine import merge_queue, pacing
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.proposing.wiring import proposals_of
from trialforge.flows.engine.workers import Step, Workers
from trialforge.records import Failure, Trial
from trialforge.state.messages import trial_name


def next_move(campaign: Campaign, trial: Trial) -> Step | events.Won | events.Decided:
    need = next_need(campaign.state, campaign.task, campaign.team, trial)
    if isinstance(need, str):
        work = partial(propose if need == "proposal" else submit, campaign, trial)
        return Step("propose" if need == "proposal" else "submit", trial.number, trial_name(trial), work)
    return evaluation_step(campaign, need) if isinstance(need, EvaluationRequest) else need


def propose(campaign: Campaign, trial: Trial, cancel: threading.Event) -> None:
    """Without a loop beside it, nothing would evaluate a trial that its specialist waits for."""
    proposals = proposals_of(campaign)
    proposals.propose(proposals.idea(trial, None), cancel)


def submit(campaign: Campaign, trial: Trial, cancel: threading.Event) -> None:
    campaign.submissions.submit(trial, cancel)


def judge_tree(campaign: Campaign, trial: Trial, tree: str) -> Failure | None:
    return campaign.submissions.judge(trial, tree)


def evaluation_step(campaign: Campaign, order: EvaluationRequest) -> Step:
    return campaign.evaluations.step(order)


def needs_preflight(campaign: Campaign, tree: str) -> bool:
    return campaign.evaluations.needs_preflight(tree)


def preflight(
    campaign: Campaign, trial: int, tree: str, gpus: tuple[str, ...], cancel: threading.Event
) -> None:
    campaign.evaluations.preflight(trial, tree, gpus, cancel)


def advance_merge_queue(campaign: Campaign) -> None:
    merge_queue.advance_merge_queue(campaign.ledger, campaign.repository)


def keep(campaign: Campaign, number: int, feedback: str) -> None:
    merge_queue.keep(campaign.ledger, campaign.repository, number, feedback)


def has_room(campaign: Campaign, workers: Workers) -> bool:
    return pacing.has_room(campaign.task, campaign.state, campaign.slots, workers.evaluating)


def wants_proposal(campaign: Campaign) -> bool:
    return pacing.wants_proposal(
        campaign.task, campaign.state, campaign.slots, list(campaign.proposal_seconds)
    )


def errand(work: str, code: object, seed: int = 0, split: str = "dev", baseline: object = None) -> Call:
    if work == "check":
        return Call(work, {"code": code})
    given = {"code": code, "seed": seed, "baseline": baseline}
    if work == "smoke":
        return Call(work, given)
    return Call("measure", given | {"split": split, "proxy": work == "proxy"})
