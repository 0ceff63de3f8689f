"""What Prefect's UI shows of a campaign."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_run_logger

from trialforge.flows.campaign import Campaign


class _ToFlowRun(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.log(record.levelno, "%s", record.getMessage())


@contextmanager
def on_the_board(campaign: Campaign) -> Iterator[None]:
    ours, handler = logging.getLogger("trialforge"), _ToFlowRun()
    level = ours.level
    ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    try:
        yield
    finally:
        ours.removeHandler(handler)
        ours.setLevel(level)
