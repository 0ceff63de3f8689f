"""A campaign started from a shell or a notebook, as a flow run on the configured or the temporary server."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trialforge.errors import HarnessFault
from trialforge.flows.baseline import measure_baseline
from trialforge.flows.campaign import Campaign
from trialforge.flows.inbox import take_requests
from trialforge.flows.temporary_server import TemporaryServer
from trialforge.flows.workers import POLL_SECONDS, in_thread

log = logging.getLogger(__name__)


def run_locally(campaign: Campaign) -> None:
    with _prefect_server(campaign) as wait_for_server:
        # The server takes seconds to start, so the baseline goes ahead, unless that would slow a timed one.
        if not campaign.task.timed:
            campaign.ending = measure_baseline(campaign, in_thread)
        if campaign.ending is None and wait_for_server():
            from trialforge.flows.flow_run import run_as_flow

            run_as_flow(campaign)


@contextmanager
def _prefect_server(campaign: Campaign) -> Iterator[Callable[[], bool]]:
    """Gives a function that waits for the server, and is false when the run has to end meanwhile."""
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    if url := PREFECT_API_URL.value():
        _check_reachable(url)
        yield lambda: True
        return

    def wait() -> bool:
        if not server.is_ready(0):
            log.info("Waiting for Prefect's temporary server.")
        while not server.is_ready(POLL_SECONDS):
            take_requests(campaign)
            campaign.ending = campaign.halted or campaign.purse.lacks()
            if campaign.ending:
                return False
        return True

    if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        os.environ["no_proxy"] = f"{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))},127.0.0.1"
    with (
        TemporaryServer() as server,
        temporary_settings({PREFECT_API_URL: server.url, PREFECT_API_AUTH_STRING: server.auth_string}),
    ):
        yield wait


def _check_reachable(url: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise HarnessFault(
                f"The Prefect server at {url} does not answer ({error or type(error).__name__}). "
                "Start it, or unset PREFECT_API_URL to use a temporary one"
            )
