"""Promotes trials: the only place where the head moves."""

from trialforge import events
from trialforge.decide.merge_queue import next_in_merge_queue
from trialforge.lineage.git.repository import Repository
from trialforge.lineage.journal.ledger import Ledger
from trialforge.records import present


def advance_merge_queue(ledger: Ledger, repository: Repository) -> bool:
    """Whether anything moved."""
    moved = False
    while event := next_in_merge_queue(ledger.state):
        moved = True
        if isinstance(event, events.Decided) and event.status == "keep":
            keep(ledger, repository, event.trial, event.feedback)
        else:
            ledger.record(event)
    return moved


def keep(ledger: Ledger, repository: Repository, number: int, feedback: str) -> None:
    ledger.record(events.Decided(trial=number, status="keep", feedback=feedback))
    repository.set_head(present(ledger.state.head.commit))
