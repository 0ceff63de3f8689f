"""Measures the head against the baseline on fresh seeds and the sealed split."""

import logging

from trialforge import events
from trialforge.decide.budget import Ending, certificate_needs
from trialforge.decide.certificate import certificate_seeds, certify
from trialforge.decide.next_trial import fresh_seed
from trialforge.decide.trial_plan import EvaluationRequest
from trialforge.events import FAILED_ENDS
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.measure import measure_all
from trialforge.flows.engine.workers import Launch
from trialforge.records import Certificate

log = logging.getLogger(__name__)


def certify_if_due(campaign: Campaign, launch: Launch) -> None:
    state = campaign.state
    end = campaign.ending.end if campaign.ending else None
    broken = campaign.halted or (end in FAILED_ENDS and end not in ("model_unavailable", "no_proposals"))
    if broken or not campaign.certifies or len(state.chain) < 2 or state.certificate:
        return
    if (cut := certify_head(campaign, launch)) and not campaign.halted:
        log.warning(
            "The head has no certificate yet. %s `trialforge certify %s` makes it.",
            cut.reason,
            state.name,
        )


def certify_head(campaign: Campaign, launch: Launch) -> Ending | None:
    """Record a certificate, or give the end that cut it short. A look that was cut short goes on."""
    state, task, record = campaign.state, campaign.task, campaign.ledger.record
    head, baseline = state.head.number, state.baseline.number
    if head == baseline:
        record(events.Certified(certificate=_nothing_to_show(campaign)))
        return None
    if state.look is None or state.look.head != head:
        if ending := campaign.remaining.lacks(
            *certificate_needs(task, state, state.head, campaign.slots.count)
        ):
            return ending
        record(events.LookStarted(look=state.looks + 1, head=head))
    look = state.look
    assert look is not None

    wanted, seeds = certificate_seeds(task), list(dict.fromkeys(run.seed for run in look.runs))
    fresh = (fresh_seed(state.seed, "certificate", look.number, index) for index in range(wanted))
    seeds = [*seeds, *(seed for seed in fresh if seed not in seeds)][: max(wanted, len(seeds))]
    done = {(run.trial, run.seed) for run in look.runs}
    orders = [
        EvaluationRequest(trial, "certificate", seed, task.certificate_split)
        for index, seed in enumerate(seeds)
        # Going first by turns evens out a machine that drifts.
        for trial in ((head, baseline) if index % 2 else (baseline, head))
        if (trial, seed) not in done
    ]
    if ending := measure_all(campaign, launch, orders):
        return ending

    runs = sorted(look.runs, key=lambda run: run.seed)
    certificate = certify(
        task,
        head=head,
        baseline=baseline,
        look=look.number,
        head_runs=[run for run in runs if run.trial == head],
        baseline_runs=[run for run in runs if run.trial == baseline],
        searched=(state.head.scores, state.baseline.scores),
    )
    record(
        events.Certified(
            certificate=certificate.model_copy(update={"notes": (*certificate.notes, *state.caveats)})
        )
    )
    return None


def _nothing_to_show(campaign: Campaign) -> Certificate:
    state = campaign.state
    return Certificate(
        head=state.head.number,
        baseline=state.head.number,
        look=state.looks,
        split=campaign.task.certificate_split,
        seeds=0,
        verdict="not_shown",
        gain=0,
        low=0,
        high=0,
        confidence=1,
        notes=("The head is still the baseline, so nothing was run.",),
    )
