"""Whose edits a recipe holds, given that lines branch, merge and have edits dropped."""

from collections.abc import Mapping, Sequence
from functools import cache

from trialforge.records import Trial


def edits_in(trials: Sequence[Trial], number: int, dropped: Mapping[int, int]) -> frozenset[int]:
    """`dropped` gives what each ablation left out. A merge stands for its winner, and a follow-up for its parent."""

    @cache
    def held_by(number: int) -> frozenset[int]:
        found: set[int] = set()
        gone: set[int] = set()
        while (trial := trials[number]).parent is not None:
            if trial.kind == "ablation":
                gone.add(dropped.get(number, number))
            elif not trial.failure and number not in gone:
                found.add(number)
            if winner := merged_from_another_line(trials, trial):
                ours, theirs = held_by(winner.parent or 0), held_by(winner.base or 0)
                found |= ours - theirs - gone
                gone |= theirs - ours
            number = trial.parent
        return frozenset(found)

    return held_by(number)


def merged_from_another_line(trials: Sequence[Trial], trial: Trial) -> Trial | None:
    """The winner, if this is its merge. That brings in its line's edits, and undoes those that the line lacks."""
    while trial.merged_from is not None:
        trial = trials[trial.merged_from]
        if trial.parent != trial.base:
            return None if trials[trial.parent or 0].failure else trial
    return None


def edit_of(trials: Sequence[Trial], trial: Trial) -> tuple[Trial, Trial]:
    """The recipes before and after its own edit."""
    after = merged_from_another_line(trials, trial) or trial
    parent = trials[after.parent or 0]
    return trials[after.base or 0] if parent.failure else parent, after
