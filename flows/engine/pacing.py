"""When the slots need another evaluation, and another proposal."""

from statistics import median

from trialforge.decide.budget import usual_seconds
from trialforge.decide.lookahead import SET_UP_SECONDS, lookahead, may_overlap, starts_within
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.workers import Workers

_RECENT = 32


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
    recent = [
        run for trial in state.trials[-_RECENT:] for run in trial.full_runs[-1:] if run.score is not None
    ]
    runs = recent or (state.head.full_runs[-1:] if state.chain else [])
    if not runs or not may_overlap(task) or task.stages.score.gpus:
        return usual_seconds(state), 0
    # By the stages' own clocks: the set-up before them and the clean-up after them hold no slot.
    held = median(sum(run.stage_seconds.get(stage, 0) for stage in ("run", "predict")) for run in runs)
    return held, median(run.stage_seconds.get("score", 0) for run in runs)
