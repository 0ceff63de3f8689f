"""The campaign loop: propose, submit, evaluate, decide, until a named end."""

import logging

from trialforge.decide.budget import MARGIN, Ending, usual_seconds
from trialforge.decide.next_trial import STRIKES, next_trial, would_repeat_itself
from trialforge.flows.engine.baseline import measure_baseline
from trialforge.flows.engine.certify import certify_if_due
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.faults import (
    check_scorer,
    circuit_breaker,
    handle_step_error,
    unless_nothing_proposed,
)
from trialforge.flows.engine.inbox import take_requests
from trialforge.flows.engine.merge_queue import advance_merge_queue
from trialforge.flows.engine.next_step import next_move
from trialforge.flows.engine.pacing import has_room, wants_proposal
from trialforge.flows.engine.workers import Launch, Step, Workers
from trialforge.units import format_duration

log = logging.getLogger(__name__)


def run_campaign(campaign: Campaign, launch: Launch) -> Ending:
    """A whole run: the baseline, the search and the certificate."""
    first = min(campaign.state.pending, default=len(campaign.state.trials))
    ending = measure_baseline(campaign, launch) or search(campaign, launch)
    campaign.ending = unless_nothing_proposed(ending, campaign.state.trials[first:])
    certify_if_due(campaign, launch)
    return campaign.halted or campaign.ending


def search(campaign: Campaign, launch: Launch) -> Ending:
    _take_stock(campaign)
    with Workers(launch) as workers:
        while True:
            with campaign.ledger.lock:
                seen = campaign.ledger.tip
                take_requests(campaign, trials=True)
                if ending := campaign.halted or circuit_breaker(campaign.state):
                    return ending
                check_scorer(campaign, workers)
                no_time = _lacks_time(campaign, workers, evaluations=1)
                _advance_trials(campaign, workers)
                advance_merge_queue(campaign)
                ending = _open_trial(campaign, workers)
                if campaign.ledger.tip != seen:
                    continue
                if no_time and (campaign.state.pending or workers.running):
                    # What runs may finish while the certificate still fits. The rest waits for the next run.
                    if not workers.running or _lacks_time(campaign, workers, evaluations=0):
                        return no_time
                elif ending and not workers.running:
                    return ending
            for key, done in workers.finished():
                handle_step_error(campaign, key, done)


def _advance_trials(campaign: Campaign, workers: Workers) -> None:
    state = campaign.state
    waiting = [state.trials[number] for number in state.pending - {*state.winners, *workers.running}]
    # A merge holds up every other winner, so it gets a slot first.
    for trial in sorted(waiting, key=lambda trial: (trial.kind != "merge", trial.number)):
        move = next_move(campaign, trial)
        if not isinstance(move, Step):
            campaign.ledger.record(move)
        elif (
            move.kind == "submit"
            or (move.kind == "propose" and trial.kind == "merge")
            or (
                (not campaign.outage if move.kind == "propose" else has_room(campaign, workers))
                and not _lacks_time(campaign, workers, evaluations=1)
            )
        ):
            workers.start(trial.number, move)


def _open_trial(campaign: Campaign, workers: Workers) -> Ending | None:
    """Start one if the slots need it. Gives the end that bars new trials, if one does."""
    state = campaign.state
    if (
        ending := campaign.outage
        or campaign.remaining.bars_proposing()
        or _lacks_time(campaign, workers, evaluations=1)
    ):
        return ending
    if not wants_proposal(campaign):
        return None
    team = [member.spec for member in campaign.team.values()]
    if (started := next_trial(state, campaign.task, team, campaign.policy)) is None:
        return Ending(
            "no_specialists", f"Every specialist gave up {STRIKES} times in a row; see the trials' feedback."
        )
    if not would_repeat_itself(state, team, started):
        campaign.ledger.record(started)
    return None


def _lacks_time(campaign: Campaign, workers: Workers, evaluations: int) -> Ending | None:
    """Whether so many more evaluations, after those that run, would eat into the certificate's share."""
    remaining, seconds = campaign.remaining, MARGIN * usual_seconds(campaign.state)
    time, work = remaining.reserve(campaign.slots.count, campaign.room) if campaign.certifies else (0, 0)
    running = workers.evaluating if evaluations else 0
    ending = remaining.lacks(time + evaluations * seconds, work + (running + evaluations) * seconds)
    if ending and time:
        held = format_duration(time if ending.end == "time_spent" else work)
        return Ending(ending.end, f"{ending.reason[:-1]}, of which {held} was held back for a certificate.")
    return ending


def _take_stock(campaign: Campaign) -> None:
    remaining = campaign.remaining
    campaign.room = remaining.left("time"), remaining.left("evaluator_time")
    if campaign.certifies and not any(remaining.reserve(campaign.slots.count, campaign.room)):
        log.warning(
            "A certificate would take most of this run's budget, so no time is held back for it. "
            "Run `trialforge certify` afterwards, lower `seeds.certificate`, or allow more time."
        )
