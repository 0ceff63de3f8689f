"""Waits for work that goes over the network, in a way that a stop can walk away from."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from tenacity import wait_exponential

from trialforge.errors import Cancelled, HarnessFault
from trialforge.retry import retry

log = logging.getLogger(__name__)
PATIENCE = 120.0
AT_ONCE = 8
POLL_SECONDS = 0.1
Stopped = Callable[[], bool]
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class StoreUnavailable(HarnessFault):
    """It may well work a moment later."""


def never() -> bool:
    return False


def in_background(work: Callable[[], _Result]) -> Future[_Result]:
    """Unlike an executor's, this thread does not hold up the end of the process."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 (`result` raises it)
            future.set_exception(error)

    threading.Thread(target=run, name="network", daemon=True).start()
    return future


def awaited(future: Future[_Result], stopped: Stopped) -> _Result:
    while not wait([future], POLL_SECONDS).done:
        if stopped():
            raise Cancelled
    return future.result()


def retry_outages(work: Callable[[], _Result], stopped: Stopped = never) -> _Result:
    """Try again for as long as an outage may last. Raises `Cancelled` as soon as it is `stopped`."""

    def announce(away: StoreUnavailable, tries: int, _wait: float) -> None:
        if tries == 2:  # one dropped connection is no news
            log.warning("%s. Trying again for %g s.", away, PATIENCE)

    try:
        return retry(
            lambda: awaited(in_background(work), stopped),
            StoreUnavailable,
            wait=wait_exponential(0.25, max=5),
            patience=PATIENCE,
            stopped=stopped,
            announce=announce,
        )
    except StoreUnavailable as away:
        raise HarnessFault(f"{away}. Check the server and AWS_ENDPOINT_URL") from None


def retry_each(
    work: Callable[[_Item], _Result], items: Sequence[_Item], stopped: Stopped = never
) -> Iterator[_Result]:
    """The results in order, with a few under way at once."""
    ahead: list[Future[_Result]] = []

    def start(item: _Item) -> Future[_Result]:
        return in_background(lambda: retry_outages(lambda: work(item), stopped))

    for item in items:
        if stopped():
            raise Cancelled
        ahead.append(start(item))
        if len(ahead) == AT_ONCE:
            yield ahead.pop(0).result()
    for future in ahead:
        yield future.result()
