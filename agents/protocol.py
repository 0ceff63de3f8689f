"""What every specialist does: a brief and a checkout in, a proposal out."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from trialforge.agents.brief.build import Brief
from trialforge.records import Failure, ModelCall, Proposal, Trial


class NoAdvice(Exception):
    """An adviser gave none, and the search goes on without it. The message says why."""


@dataclass(frozen=True)
class Account:
    """Where a model's calls are booked."""

    record_call: Callable[[ModelCall], None]
    may_spend: Callable[[], bool]
    cancel: threading.Event


@dataclass(frozen=True)
class Workbench:
    """All that a specialist can reach while it makes one proposal."""

    checkout: Path
    """A scratch copy of the parent's code. What it holds afterwards is the edit."""
    may_edit: Callable[[str], bool]
    """Takes a path relative to the checkout."""
    check: Callable[[], Failure | None]
    """The legality checks on the checkout as it is now: paths, rules, syntax, duplicates."""
    smoke: Callable[[], Failure | None]
    """`check`, then the task's smoke stage if it has one. It takes a slot."""
    save: Callable[[Proposal], None]
    """Keeps the checkout as it is now, so that a run that dies before the proposal is back need not pay again."""
    trial: Callable[[int], Trial | None]
    query: Callable[[str], str]
    """Read-only SQL on a copy of the lineage without sealed scores: the rows or the error, as text."""
    record_call: Callable[[ModelCall], None]
    may_spend: Callable[[], bool]
    """False once the cost budget is used up."""
    cancel: threading.Event


class Specialist(Protocol):
    def propose(self, brief: Brief, bench: Workbench) -> Proposal:
        """Edit the checkout and say why. Safe to call from many threads.

        Raises `Cancelled`, `ModelUnavailable` or `ModelRefused`, none of which burns the trial.
        """
