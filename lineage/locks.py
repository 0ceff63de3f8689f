"""Locks that the kernel drops when their holder dies, so that none is ever stale."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from trialforge.errors import Cancelled


class Held(Exception):
    """Another process, or another thread of this one, has the lock."""


@contextmanager
def holding(path: Path, wait: float) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + wait
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Held(path) from None
                time.sleep(0.02)
        yield


@contextmanager
def alone(lock: Path, stopped: Callable[[], bool]) -> Iterator[None]:
    """Wait while another process or thread fills the same cache."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(holding(lock, wait=0.2))
                break
            except Held:
                if stopped():
                    raise Cancelled from None
        yield


def is_held(path: Path) -> bool:
    """Looking takes the lock for an instant, so whoever wants it should wait a little."""
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
