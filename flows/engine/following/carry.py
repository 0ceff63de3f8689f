"""Carries the keeps of an earlier baseline over to a new one, where each has to win again."""

from collections.abc import Sequence

from trialforge import events
from trialforge.lineage.git.merge import Conflict, merge
from trialforge.lineage.git.repository import Repository
from trialforge.records import Failure, Proposal, Trial, present
from trialforge.state.fold import State


def keeps_to_carry(state: State, repository: Repository, recipe: str) -> tuple[list[int], list[int]]:
    """Those that the new recipe lacks, and those that the user has merged into it."""
    epoch = state.current if state.chain else state.before_restart
    if epoch is None:
        return [], []
    under_way = [state.trials[number].carried_from for number in sorted(state.pending)]
    keeps = [*epoch.chain[1:], *filter(None, under_way), *epoch.to_carry]

    def holds(keep: int, since: Trial) -> bool:
        return merge(repository, present(since.commit), recipe, present(state.trials[keep].commit)) == recipe

    merged: set[int] = set()
    for keep in reversed(keeps):
        # A later keep may have changed the same line again, so a whole line of them is looked for first.
        earlier = _earlier_heads(state.trials, keep)
        if keep not in merged and holds(keep, earlier[-1]):
            merged |= {keep, *(trial.number for trial in earlier)}
        elif keep not in merged and holds(keep, earlier[0]):
            merged.add(keep)
    return [keep for keep in keeps if keep not in merged], [keep for keep in keeps if keep in merged]


def next_carry(state: State) -> events.TrialStarted | None:
    """One at a time, in their order, since each builds on those before it."""
    if not state.current.to_carry or any(state.trials[number].kind == "merge" for number in state.pending):
        return None
    keep, head = state.trials[state.current.to_carry[0]], state.head.number
    return events.TrialStarted(
        trial=len(state.trials),
        kind="merge",
        parent=head,
        base=head,
        carried_from=keep.number,
        specialist=keep.specialist,
        reason=f"Trial {keep.number} was kept before the task changed.",
    )


def carried(trials: Sequence[Trial], repository: Repository, trial: Trial) -> events.Proposed:
    """The keep's own edit. If that needs earlier ones which did not win again, they come with it."""
    keep, head = trials[present(trial.carried_from)], present(trials[present(trial.parent)].commit)
    proposal, conflicts = keep.proposal or Proposal(hypothesis=""), []
    for since in _earlier_heads(trials, keep.number):
        result = merge(repository, present(since.commit), head, present(keep.commit))
        if not isinstance(result, Conflict):
            return events.Proposed(trial=trial.number, proposal=proposal, tree=result)
        conflicts.append(result.feedback)
    feedback = f"Trial {keep.number} was kept, but does not combine with the changed recipe. {conflicts[0]}"
    return events.Proposed(
        trial=trial.number, proposal=proposal, failure=Failure(label="merge_conflict", feedback=feedback)
    )


def _earlier_heads(trials: Sequence[Trial], keep: int) -> list[Trial]:
    """From the head that it replaced back to its baseline."""
    found = [trials[keep]]
    while (base := found[-1].base) is not None:
        found.append(trials[base])
    return found[1:]
