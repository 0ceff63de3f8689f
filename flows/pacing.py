"""When the slots need another evaluation, and another proposal."""

from trialforge.budget import usual_seconds
from trialforge.flows.campaign import Campaign
from trialforge.flows.workers import Workers
from trialforge.pipeline import SET_UP_SECONDS, lookahead, may_overlap, starts_within


def has_room(campaign: Campaign, workers: Workers) -> bool:
    """For one evaluation in each slot, those being scored, and one that sets up for each slot about to be free."""
    slots = campaign.slots
    if workers.evaluating < slots.count or not may_overlap(campaign.task):
        return workers.evaluating < slots.count
    held, _ = _usual_seconds(campaign)
    due = starts_within(SET_UP_SECONDS, slots.ages, slots.count, held) if held else 0
    return workers.evaluating < slots.count + min(slots.count, len(slots.scoring)) + min(slots.count, due)


def wants_proposal(campaign: Campaign) -> bool:
    state, slots = campaign.state, campaign.slots
    held, scoring = _usual_seconds(campaign)
    ahead = lookahead(list(campaign.proposal_seconds), scoring, slots.ages, slots.count, held)
    beyond = 0 if ahead is None else ahead + min(slots.count, len(slots.scoring))
    return len(state.pending) - len(state.winners) < slots.count + beyond


def _usual_seconds(campaign: Campaign) -> tuple[float, float]:
    """How long an evaluation holds its slot, and how long it is scored after that."""
    state, task = campaign.state, campaign.task
    runs = state.head.full_runs if state.chain and may_overlap(task) and not task.stages.score.gpus else ()
    scoring = runs[-1].stage_seconds.get("score", 0) if runs else 0
    return max(0, usual_seconds(state) - scoring), scoring
