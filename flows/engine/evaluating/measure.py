"""Runs a fixed list of evaluations, as a baseline or a certificate needs."""

from trialforge.decide.budget import MARGIN, Ending, seconds_per_run
from trialforge.decide.trial_plan import EvaluationRequest
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.inbox import take_requests
from trialforge.flows.engine.pacing import has_room
from trialforge.flows.engine.workers import Launch, Workers


def measure_all(campaign: Campaign, launch: Launch, orders: list[EvaluationRequest]) -> Ending | None:
    """Evaluate each, as slots come free. Gives the end that cut this short, if one did."""
    waiting, short = orders[::-1], None
    with Workers(launch) as workers:
        while workers.running or (waiting and not short):
            take_requests(campaign)
            if ending := campaign.halted or campaign.remaining.lacks():
                return ending
            while (
                waiting
                and not short
                and has_room(campaign.task, campaign.state, campaign.slots, workers.evaluating)
            ):
                seconds = seconds_per_run(campaign.state.trials[waiting[-1].trial])
                if not (
                    short := campaign.remaining.lacks(seconds, MARGIN * seconds * (workers.evaluating + 1))
                ):
                    order = waiting.pop()
                    workers.start(order, campaign.evaluations.step(order))
            for _, done in workers.finished():
                done.result()
    return short
