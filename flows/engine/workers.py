"""Runs a campaign's steps side by side, as Prefect tasks or in plain threads."""

import queue
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

from trialforge.config.run_options import MOST_SLOTS
from trialforge.errors import Cancelled

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Step:
    kind: Literal["propose", "submit", "evaluate"]
    trial: int
    name: str
    work: Callable[[threading.Event], None]
    """Takes the event that cancels it, and records its own result."""


class Started(Protocol):
    def add_done_callback(self, fn: Callable[[Any], None], /) -> None: ...

    def result(self) -> Any: ...


Launch = Callable[[Step, Callable[[], None]], Started]
_THREADS = ThreadPoolExecutor(8 * MOST_SLOTS, thread_name_prefix="step")


def in_thread(_step: Step, work: Callable[[], None]) -> Started:
    return _THREADS.submit(work)


class Workers:
    """Leaving the `with` block cancels what still runs, and waits until its sandboxes are gone."""

    def __init__(self, launch: Launch) -> None:
        self.running: dict[Hashable, Step] = {}
        self._launch = launch
        self._cancel = threading.Event()
        self._done: queue.SimpleQueue[tuple[Hashable, Started]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel.set()
        while self.running:
            del self.running[self._done.get()[0]]

    @property
    def evaluating(self) -> int:
        return sum(step.kind == "evaluate" for step in list(self.running.values()))

    def start(self, key: Hashable, step: Step) -> None:
        def work() -> None:
            with suppress(Cancelled):
                step.work(self._cancel)

        started = self._launch(step, work)
        self.running[key] = step
        started.add_done_callback(lambda _: self._done.put((key, started)))

    def finished(self) -> Iterator[tuple[Hashable, Started]]:
        """Wait a moment for steps to end. Their `result()` raises what they raised."""
        with suppress(queue.Empty):
            done = self._done.get(timeout=POLL_SECONDS)
            while True:
                del self.running[done[0]]
                yield done
                done = self._done.get_nowait()
