"""Measures the head against the baseline on fresh seeds and the sealed split."""

import logging
from collections.abc import Sequence

from trialforge import events
from trialforge.decide.budget import Ending, certificate_needs
from trialforge.decide.certifying.certificate import certificate_seeds, certify
from trialforge.decide.certifying.looks import fresh_runs, next_look, seeds_of_look, stands
from trialforge.decide.certifying.reuse import reuse_of
from trialforge.decide.trial_plan import EvaluationRequest
from trialforge.evaluators.legality.fixed_seeds import FixedSeeds, fixed_seeds
from trialforge.events import FAILED_ENDS
from trialforge.flows.engine.certifying.gain_notes import gain_notes
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.evaluating.measure import measure_all
from trialforge.flows.engine.workers import Launch
from trialforge.lineage.forks import relatives_of
from trialforge.records import Certificate, present
from trialforge.state.fold import State

log = logging.getLogger(__name__)


def certify_if_due(campaign: Campaign, launch: Launch) -> None:
    state = campaign.state
    end = campaign.ending.end if campaign.ending else None
    broken = campaign.halted or (end in FAILED_ENDS and end not in ("model_unavailable", "no_proposals"))
    if broken or not campaign.certifies or len(state.chain) < 2 or state.certificate:
        return
    if (cut := certify_head(campaign, launch)) and not campaign.halted:
        log.warning(
            "The head has no certificate yet. %s %s`trialforge certify %s` makes it.",
            cut.reason,
            "The next run goes on with it first, or " if state.frugal else "",
            state.name,
        )


def certify_head(campaign: Campaign, launch: Launch) -> Ending | None:
    """Record a certificate, or give the end that cut it short. A look that was cut short goes on."""
    state, task, record = campaign.state, campaign.task, campaign.ledger.record
    head, baseline = state.head.number, state.baseline.number
    if head == baseline:
        record(events.Certified(certificate=_nothing_to_show(campaign)))
        return None
    relatives = relatives_of(campaign.ledger.folder)
    if state.look is None or state.look.head != head:
        needs = certificate_needs(task, state, state.head, campaign.slots.count)
        if (ending := campaign.remaining.lacks(*needs)) and not state.frugal:  # its runs add up over nights
            return ending
        adds = campaign.remaining.seeds_for_look(campaign.slots.count)
        record(events.LookStarted(look=next_look(state, relatives), head=head, seeds=adds))
    look, fixed = present(state.look), _fixed_seeds(campaign)

    seeds = seeds_of_look(state, task, relatives, look.seeds or certificate_seeds(task))
    done = dict(zip((head, baseline), fresh_runs(state, relatives), strict=True))
    wanted = [(baseline, seed) for seed in reuse_of(state, seeds).control]
    wanted += [
        (trial, seed)
        for index, seed in enumerate(seeds)
        # Going first by turns evens out a machine that drifts.
        for trial in ((head, baseline) if index % 2 else (baseline, head))
        if not stands(done[trial].get(seed), look.runs, reseeding=bool(fixed[trial].places))
    ]
    while True:
        orders = [
            EvaluationRequest(trial, "certificate", seed, task.certificate_split, reseed=fixed[trial].places)
            for trial, seed in dict.fromkeys(wanted)
        ]
        if ending := measure_all(campaign, launch, orders):
            return ending
        certificate = _certificate(campaign, relatives, seeds, fixed)
        if not (wanted := [(baseline, seed) for seed in reuse_of(state, seeds).to_run_again(certificate)]):
            record(events.Certified(certificate=certificate))
            return None
        log.info("The baseline does not score as it did in an earlier certificate, so it runs again.")


def _certificate(
    campaign: Campaign, relatives: Sequence[State], seeds: list[int], fixed: dict[int, FixedSeeds]
) -> Certificate:
    """From the runs so far."""
    state = campaign.state
    head, baseline = state.head.number, state.baseline.number
    head_runs, baseline_runs = (
        [runs[seed] for seed in seeds if seed in runs] for runs in fresh_runs(state, relatives)
    )
    certificate = certify(
        campaign.task,
        head=head,
        baseline=baseline,
        look=present(state.look).number,
        head_runs=head_runs,
        baseline_runs=baseline_runs,
        searched=(state.head.scores, state.baseline.scores),
        search_runs=state.head.full_runs,
        refusals=fixed[head].refusals,
    )
    notes = (
        *certificate.notes,
        *(fixed[head].notes or fixed[baseline].notes),
        *reuse_of(state, seeds).notes,
        *state.caveats,
        *gain_notes(campaign, certificate, head_runs, baseline_runs),
    )
    return certificate.model_copy(update={"notes": notes})


def _fixed_seeds(campaign: Campaign) -> dict[int, FixedSeeds]:
    """By trial, for the head and the baseline."""
    sides = campaign.state.head, campaign.state.baseline
    code = [campaign.repository.files(present(trial.tree)) for trial in sides]
    return {
        trial.number: fixed_seeds(campaign.task, files, code[1])
        for trial, files in zip(sides, code, strict=True)
    }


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
