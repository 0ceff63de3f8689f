"""What every specialist does: a brief and a checkout in, a proposal out."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from trialforge.agents.brief.build import Brief
from trialforge.config.task import Task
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


@dataclass(frozen=True)
class Setup:
    """What a specialist is made with, once in a run: `kind(spec, setup)` gives it, or None if it sits out."""

    task: Task
    baseline: Path
    """The recipe's code. The folder is gone once the team is formed."""
    may_edit: Callable[[str], bool]
    hidden: tuple[Path, ...]
    """What no program that it starts may read: the evaluator, the held-out data and the state folder."""
    alone: bool
    """The run has no other specialist."""
    caveats: list[str] = field(default_factory=list)
    """Add what this specialist could reach and should not. The run's record and its report show it."""
    secrets: list[Callable[[], Iterable[str]]] = field(default_factory=list)
    """Add a function that gives keys which lie in no variable. An edit that holds one is refused."""


class Specialist(Protocol):
    def propose(self, brief: Brief, bench: Workbench) -> Proposal:
        """Edit the checkout and say why. Safe to call from many threads.

        Raises `Cancelled`, `ModelUnavailable` or `ModelRefused`, none of which burns the trial.
        """
