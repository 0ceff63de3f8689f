"""Rides out faults of the harness or the machine."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from tenacity import stop_after_attempt, wait_chain, wait_fixed

from trialforge.errors import HarnessFault
from trialforge.retry import retry

log = logging.getLogger(__name__)
RETRY_WAITS: tuple[float, ...] = (1, 2, 4, 8, 15, 30, 30, 30)
"""Two minutes in all, which outlasts the restart of a Docker engine."""
_Result = TypeVar("_Result")


def with_retries(work: Callable[[], _Result], cancel: threading.Event) -> _Result:
    try:
        return retry(
            work,
            (HarnessFault, OSError),
            wait=wait_chain(*map(wait_fixed, RETRY_WAITS)),
            stop=stop_after_attempt(len(RETRY_WAITS) + 1),
            stopped=cancel.is_set,
            announce=lambda fault, _, wait: log.warning(
                "%s. Trying again in %g s.", str(fault).rstrip("."), wait
            ),
        )
    except (HarnessFault, OSError) as fault:
        raise HarnessFault(str(fault)) from fault
