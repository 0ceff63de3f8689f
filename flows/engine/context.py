"""One run's hold on a campaign: all that its steps work with."""

import logging
import signal
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from trialforge.config.task import Bounds, Task
from trialforge.decide.budget import Ending, RemainingBudget
from trialforge.errors import Cancelled, HarnessFault
from trialforge.evaluators.data.stage_output import remove_tree
from trialforge.evaluators.evaluator import Evaluator
from trialforge.flows.engine.slots import Slots
from trialforge.flows.engine.team import Member
from trialforge.lineage.git.repository import Repository
from trialforge.lineage.journal.ledger import Ledger
from trialforge.policy import Policy
from trialforge.state.fold import State

if TYPE_CHECKING:
    from trialforge.evaluators.ray.evaluator import RemoteEvaluator

log = logging.getLogger(__name__)
RETRY_WAITS: tuple[float, ...] = (1, 2, 4, 8, 15, 30, 30, 30)
"""Two minutes in all, which outlasts the restart of a Docker engine."""
_Result = TypeVar("_Result")


@dataclass
class Campaign:
    task: Task
    ledger: Ledger
    repository: Repository
    evaluator: "Evaluator | RemoteEvaluator"
    slots: Slots
    bounds: Bounds
    certifies: bool
    started: float
    policy: Policy
    team: dict[str, Member] = field(default_factory=dict)
    halted: Ending | None = None
    """Why the run has to end at once."""
    ending: Ending | None = None
    """How the search ended."""
    outage: Ending | None = None
    """A model is away: nothing more is proposed, and the rest goes on."""
    room: tuple[float, float] = (0, 0)
    """The time and the evaluator time that were left when the search began."""
    check_unchanged: Callable[[], None] = lambda: None
    """Raises `BadInput` if the task's files no longer measure what they did when the run began."""
    proposal_seconds: deque[float] = field(default_factory=lambda: deque(maxlen=9))

    @property
    def state(self) -> State:
        return self.ledger.state

    @property
    def remaining(self) -> RemainingBudget:
        return RemainingBudget(self.task, self.bounds, self.state, time.monotonic() - self.started)

    def halt(self, ending: Ending) -> None:
        """The first reason stands."""
        if self.halted is None:
            self.halted = ending
            self.ledger.cancel.set()

    @contextmanager
    def checkout(self, ref: str | None) -> Iterator[Path]:
        assert ref is not None, "the trial has no code yet"
        folder = Path(tempfile.mkdtemp(prefix="code-", dir=self.ledger.folder.scratch))
        try:
            self.repository.checkout(ref, folder / "recipe")
            yield folder / "recipe"
        finally:
            remove_tree(folder)


def with_retries(work: Callable[[], _Result], cancel: threading.Event) -> _Result:
    """Ride out a fault of the harness or the machine."""
    waits = iter(RETRY_WAITS)
    while True:
        try:
            return work()
        except (HarnessFault, OSError) as fault:
            if (wait := next(waits, None)) is None:
                raise HarnessFault(str(fault)) from fault
            log.warning("%s Trying again in %g s.", str(fault).rstrip(".") + ".", wait)
        if cancel.wait(wait):
            raise Cancelled


@contextmanager
def halting_on_signals(halt: Callable[[Ending], None]) -> Iterator[None]:
    """Turn Ctrl-C and its kin into an orderly end, so that none lands in the middle of a write."""

    def handle(number: int, _frame: object) -> None:
        halt(Ending("stopped", f"It was stopped by {signal.Signals(number).name}."))

    ours = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    # Under nohup, a hang-up is meant to be ignored.
    heeded = [
        number for number in ours if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    ]
    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in heeded if in_main}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
