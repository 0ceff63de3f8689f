"""Notices when this process stood still, as after Ctrl-Z or in a frozen container, while its clock went on."""

import threading
import time
from functools import cache

SHORTEST_PAUSE = 2.0
_BEAT_SECONDS = 0.25


class _Heartbeat:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last, self._missed = time.monotonic(), 0.0
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()

    def beat(self) -> float:
        with self._lock:
            before, self._last = self._last, time.monotonic()
            if self._last - before > SHORTEST_PAUSE:
                self._missed += self._last - before
            return self._missed

    def _keep_beating(self) -> None:
        while True:
            time.sleep(_BEAT_SECONDS)
            self.beat()


_heartbeat = cache(_Heartbeat)
_starting = threading.Lock()


def paused_seconds() -> float:
    """In all, since the first call."""
    with _starting:
        return _heartbeat().beat()
