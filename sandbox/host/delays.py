"""The time that a command lost to the machine: to a pause of the harness, or to other work."""

import os
import time
from pathlib import Path

_PRESSURE = Path("/proc/pressure/cpu")
_PAUSE_SECONDS = 1.0


class Delays:
    """Counts from its making. Its owner calls `tick` several times a second."""

    def __init__(self) -> None:
        self.paused = 0.0
        self._waited = _waited()
        self._began = self._ticked = time.monotonic()

    def tick(self) -> None:
        before, self._ticked = self._ticked, time.monotonic()
        if self._ticked - before > _PAUSE_SECONDS:
            self.paused += self._ticked - before

    def crowded(self) -> float:
        """The seconds in which some process was ready to run and had no core."""
        if self._waited is not None and (waited := _waited()) is not None:
            return waited - self._waited
        load, cores = os.getloadavg()[0], os.cpu_count() or 1
        return (self._ticked - self._began) * (1 - cores / max(load, cores))


def _waited() -> float | None:
    """Since the machine started. None where the kernel keeps no pressure stall information."""
    try:
        return int(_PRESSURE.read_text().partition("total=")[2].split()[0]) / 1e6
    except OSError:
        return None
