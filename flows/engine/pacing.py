"""When the slots need another evaluation, and another proposal."""

from collections.abc import Sequence

from trialforge.config.task import Task
from trialforge.decide.lookahead import (
    SET_UP_SECONDS,
    large_gain_chance,
    lookahead,
    may_overlap,
    slot_seconds,
    starts_within,
)
from trialforge.flows.engine.slots import Slots
from trialforge.state.fold import State


def has_room(task: Task, state: State, slots: Slots, evaluating: int) -> bool:
    """For one evaluation in each slot, those being scored, and one that sets up for each slot about to be free."""
    if evaluating < slots.count or not may_overlap(task):
        return evaluating < slots.count
    held, _ = slot_seconds(state, task)
    due = starts_within(SET_UP_SECONDS, slots.ages, slots.count, held) if held else 0
    return evaluating < slots.count + min(slots.count, len(slots.scoring)) + min(slots.count, due)


def wants_proposal(
    task: Task, state: State, slots: Slots, proposal_seconds: Sequence[float], revising: int = 0
) -> bool:
    """`revising` counts the specialists at work on a revision, whose trials have not started."""
    held, scoring = slot_seconds(state, task)
    ahead = lookahead(proposal_seconds, scoring, slots.ages, slots.count, held, large_gain_chance(state))
    beyond = 0 if ahead is None else ahead + min(slots.count, len(slots.scoring))
    return len(state.pending) - len(state.winners) + revising < slots.count + beyond
