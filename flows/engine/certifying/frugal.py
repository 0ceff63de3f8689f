"""Notices that a run's budget holds few evaluations, and spends such a run on an unfinished certificate first."""

import logging

from trialforge import events
from trialforge.decide.budget import Ending, seconds_per_run
from trialforge.decide.certifying.frugal import is_short
from trialforge.flows.engine.certifying.certify import certify_head
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.workers import Launch

log = logging.getLogger(__name__)


def become_frugal_if_short(campaign: Campaign) -> bool:
    """Whether the run is frugal. That is known once any evaluation has shown how long one takes."""
    state = campaign.state
    seconds = seconds_per_run(state.head if state.chain else state.trials[state.epoch])
    if not state.frugal and seconds:
        runs = campaign.remaining.runs_held(seconds, campaign.slots.count)
        if is_short(campaign.task, runs, campaign.remaining.left("trials")):
            campaign.ledger.record(events.MadeFrugal(runs=runs))
    return state.frugal


def finish_certificate(campaign: Campaign, launch: Launch) -> Ending | None:
    """A search would move the head, and the runs that earlier nights made of it would prove nothing."""
    state = campaign.state
    begun = state.look is not None and state.look.head == state.head.number
    if become_frugal_if_short(campaign) and begun and campaign.certifies:
        log.info("Going on with the certificate of trial %d before the search.", state.head.number)
        return certify_head(campaign, launch)
    return None
