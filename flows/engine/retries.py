"""Rides out faults of the harness or the machine."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from trialforge.errors import Cancelled, HarnessFault

log = logging.getLogger(__name__)
RETRY_WAITS: tuple[float, ...] = (1, 2, 4, 8, 15, 30, 30, 30)
"""Two minutes in all, which outlasts the restart of a Docker engine."""
_Result = TypeVar("_Result")


def with_retries(work: Callable[[], _Result], cancel: threading.Event) -> _Result:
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
