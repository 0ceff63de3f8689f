"""One specialist's work on one idea. It begins with a trial, and each revision is another."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable

from trialforge import events
from trialforge.decide.revisions import continuation, final_trial
from trialforge.errors import Cancelled
from trialforge.lineage.journal.ledger import Ledger
from trialforge.records import Trial, present

_POLL_SECONDS = 0.05


class Idea:
    """A revision's trial starts only once there is an edit for it, so a kill leaves no empty one behind."""

    def __init__(
        self, ledger: Ledger, trial: Trial, tries: int, barred: Callable[[], str | None] | None
    ) -> None:
        """`barred` says why the run has no room for another trial, if it has none. Without a loop there is none."""
        self._ledger, self._barred = ledger, barred
        self.may_wait = barred is not None
        self.specialist = trial.specialist or ""
        self.latest = trial.number
        self.open: int | None = trial.number
        """The trial that has started, and that the loop must leave alone."""
        self.parent, self.base = present(trial.parent), present(trial.base)
        self.reason = trial.reason
        """These three are for the trial that it submits next."""
        self.tries_left = tries
        self.awaited: int | None = None
        self.revising = False
        """The budget holds a trial for it that has not started."""
        self.why_over = ""
        self.since = time.monotonic()
        """When the work on the present try began."""

    @property
    def may_submit(self) -> bool:
        return self.open is not None or self.revising

    @property
    def is_blocked(self) -> bool:
        return self.awaited is not None and final_trial(self._ledger.state, self.awaited) is None

    @property
    def wants_trial(self) -> bool:
        return self.revising or (self.awaited is not None and self.tries_left > 0)

    def next_trial(self) -> Trial:
        """What its next trial would be, for the checks that come before it starts."""
        trial = self._ledger.state.trials[self.latest]
        return trial.model_copy(update={"parent": self.parent, "base": self.base})

    def start_trial(self) -> Trial:
        """A parent is older than its child, so an open trial on other code is given back for a new one."""
        ledger, trials = self._ledger, self._ledger.state.trials
        with ledger.lock:
            number = len(trials)
            if self.open is not None:
                if (trials[self.open].parent, trials[self.open].base) == (self.parent, self.base):
                    return trials[self.open]
                moved = f"It goes on as trial {number}, from the code of trial {self.parent}."
                ledger.record(
                    events.Decided(trial=self.open, status="discard", declined=True, feedback=moved)
                )
            ledger.record(
                events.TrialStarted(
                    trial=number,
                    kind="proposal",
                    parent=self.parent,
                    base=self.base,
                    specialist=self.specialist,
                    reason=self.reason,
                )
            )
            self.open, self.latest, self.revising = number, number, False
            return trials[number]

    def submit_and_wait(self, proposed: events.Proposed, cancel: threading.Event) -> None:
        """The loop takes the trial from here like any other. Waiting holds no slot."""
        ledger, number = self._ledger, proposed.trial
        with ledger.lock:
            ledger.record(proposed)
            self.open, self.awaited, self.tries_left = None, number, self.tries_left - 1
        while self.is_blocked:
            if cancel.wait(_POLL_SECONDS):
                raise Cancelled
        with ledger.lock:
            self.parent, self.base = continuation(ledger.state, number)
            self.reason = f"A revision of trial {number}."
            self.why_over = (present(self._barred)() or "") if self.tries_left else ""
            self.awaited, self.revising = None, self.tries_left > 0 and not self.why_over
        self.since = time.monotonic()


def ideas_among(keys: Iterable[Hashable]) -> list[Idea]:
    """Those whose `propose` step is running."""
    return [key for key in list(keys) if isinstance(key, Idea)]
