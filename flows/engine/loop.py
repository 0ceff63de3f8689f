"""The campaign loop: propose, submit, evaluate, decide, until a named end."""

from dataclasses import replace
from functools import partial

from trialforge import events
from trialforge.decide.budget import Ending, Stops
from trialforge.decide.endings import circuit_breaker, ending_of, unless_nothing_proposed
from trialforge.decide.trial_plan import EvaluationRequest, next_need
from trialforge.flows.engine.admission import bars_revision, can_finish, lacks_time, open_trial, take_stock
from trialforge.flows.engine.baseline import measure_baseline
from trialforge.flows.engine.certifying.certify import certify_if_due
from trialforge.flows.engine.certifying.frugal import finish_certificate
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.evaluating.contenders import Contenders, price_of_a_proposal
from trialforge.flows.engine.faults import check_scorer, handle_step_error
from trialforge.flows.engine.following.carry import next_carry
from trialforge.flows.engine.inbox import take_requests
from trialforge.flows.engine.merge_queue import advance_merge_queue
from trialforge.flows.engine.pacing import has_room
from trialforge.flows.engine.proposing.idea import ideas_among
from trialforge.flows.engine.proposing.wiring import proposals_of
from trialforge.flows.engine.workers import Launch, Step, Workers
from trialforge.records import Trial, present
from trialforge.state.messages import trial_name


def run_campaign(campaign: Campaign, launch: Launch) -> Ending:
    """A whole run: the baseline, the search and the certificate."""
    first = min(campaign.state.pending, default=len(campaign.state.trials))
    try:
        ending = (
            measure_baseline(campaign, launch)
            or finish_certificate(campaign, launch)
            or search(campaign, launch)
        )
        submitted = set(campaign.state.requests.values())  # a person's own edit is no specialist's failure
        proposed = [trial for trial in campaign.state.trials[first:] if trial.number not in submitted]
        campaign.end(unless_nothing_proposed(replace(ending, stops=Stops.SEARCH), proposed))
        certify_if_due(campaign, launch)
    except Exception as fault:
        campaign.halt(ending_of(fault))
        raise
    return present(campaign.ending)


def search(campaign: Campaign, launch: Launch) -> Ending:
    state, ledger = campaign.state, campaign.ledger
    take_stock(campaign)
    with Workers(launch) as workers:
        contenders = Contenders(campaign, workers)
        while True:
            with ledger.lock:
                take_requests(campaign, trials=True)
                if ending := campaign.halted or circuit_breaker(state):
                    return ending
                check_scorer(campaign, workers)
                no_time = lacks_time(campaign, workers, evaluations=1)
                decided = [_advance(campaign, workers, trial) for trial in _waiting(campaign, workers)]
                promoted = advance_merge_queue(ledger, campaign.repository)
                if not (campaign.ending or no_time) and (carry := next_carry(state)):
                    ledger.record(carry)
                    continue
                opened = open_trial(campaign, workers)
                if any(decided) or promoted or opened is True:
                    continue
                if contenders.advance(opened or None, has_time=not no_time):
                    continue
                if no_time and (state.pending or workers.running):
                    # What runs may finish while the certificate still fits. The rest waits for the next run.
                    if not can_finish(workers) or lacks_time(campaign, workers, evaluations=0):
                        return no_time
                elif isinstance(opened, Ending) and not workers.running:
                    return opened
            for key, done in workers.finished():
                handle_step_error(campaign, key, done)


def _advance(campaign: Campaign, workers: Workers, trial: Trial) -> bool:
    """Start the trial's next step, if there is room for it. True if it was decided instead."""
    task, state, number, name = campaign.task, campaign.state, trial.number, trial_name(trial)
    match need := next_need(state, task, campaign.team, trial, price_of_a_proposal(campaign)):
        case "proposal":
            if trial.kind == "merge" or not (campaign.ending or lacks_time(campaign, workers, evaluations=1)):
                proposals = proposals_of(campaign)
                idea = proposals.idea(trial, partial(bars_revision, campaign, workers))
                workers.start(idea, Step("propose", number, name, partial(proposals.propose, idea)))
        case "commit":
            workers.start(number, Step("submit", number, name, partial(campaign.submissions.submit, trial)))
        case EvaluationRequest():
            free = has_room(task, state, campaign.slots, workers.evaluating)
            if free and not lacks_time(campaign, workers, evaluations=1):
                workers.start(number, campaign.evaluations.step(need))
        case events.Won() | events.Decided():
            campaign.ledger.record(need)
            return True
    return False


def _waiting(campaign: Campaign, workers: Workers) -> list[Trial]:
    state, taken = campaign.state, {*workers.running, *(idea.open for idea in ideas_among(workers.running))}
    waiting = [state.trials[number] for number in state.pending - {*state.winners, *taken}]
    # A merge holds up every other winner, so it gets a slot first.
    return sorted(waiting, key=lambda trial: (trial.kind != "merge", trial.number))
