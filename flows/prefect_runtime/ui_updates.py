"""Keeps Prefect's UI current while a campaign runs, and heeds its Cancel button.

All that waits for the server happens in one thread, so a server that is away never holds the campaign up.
"""

import contextvars
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from trialforge import events
from trialforge.decide.budget import Ending
from trialforge.errors import HarnessFault
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.workers import POLL_SECONDS
from trialforge.flows.prefect_runtime import markdown
from trialforge.flows.prefect_runtime.events import Artifacts, announce
from trialforge.flows.prefect_runtime.logs import keep_secret

log = logging.getLogger(__name__)
TICK_SECONDS = 2
TICKS_PER_REDRAW = 3
MISSES_WORTH_A_WORD = 3
LAST_DRAW_SECONDS = 30
LAST_DRAW_SECONDS_ON_A_STOP = 1.5


class _Board:
    def __init__(self, campaign: Campaign, shows_head: bool) -> None:
        self._campaign = campaign
        self._shows_head = shows_head
        self._drawn_head: int | None = None
        self._context = contextvars.copy_context()
        self._closing = threading.Event()
        self._given_up = False
        self._thread = threading.Thread(target=self._context.copy().run, args=(self._keep_up,), daemon=True)
        self._thread.start()

    def hear(self, event: events.Event) -> None:
        if isinstance(event, events.Decided) and event.status == "keep":
            self._context.copy().run(announce, "new-head", self._campaign.state)

    def close(self) -> None:
        self._closing.set()
        since = time.monotonic()
        while self._thread.is_alive() and time.monotonic() - since < (
            LAST_DRAW_SECONDS_ON_A_STOP if self._campaign.halted else LAST_DRAW_SECONDS
        ):
            self._thread.join(POLL_SECONDS)
        self._given_up = True

    def _keep_up(self) -> None:
        ticks = misses = 0
        # The next tick is the retry.
        with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}), get_client(sync_client=True) as client:
            artifacts = Artifacts(client, self._campaign.state.name)
            while not self._given_up:
                last = self._closing.is_set()
                try:
                    if not last:
                        self._heed_cancel(client)
                    if last or ticks % TICKS_PER_REDRAW == 0:
                        self._draw(artifacts)
                    if last:
                        return
                    ticks, misses = ticks + 1, 0
                except (httpx.HTTPError, PrefectException, HarnessFault, OSError) as error:
                    if (misses := misses + 1) == MISSES_WORTH_A_WORD:
                        log.warning("Prefect's UI cannot be updated (%s). The campaign loses nothing.", error)
                    time.sleep(POLL_SECONDS * min(misses, 10))
                self._closing.wait(TICK_SECONDS)

    def _heed_cancel(self, client: SyncPrefectClient) -> None:
        """A worker would send a signal too, but may take its time, and a run from a shell has no worker."""
        state = client.read_flow_run(flow_run.id).state
        if state and (state.is_cancelling() or state.is_cancelled()):
            self._campaign.halt(Ending("stopped", "It was cancelled in Prefect."))

    def _draw(self, artifacts: Artifacts) -> None:
        campaign, state = self._campaign, self._campaign.state
        with campaign.ledger.lock:
            ending, running = campaign.search_ended, not self._closing.is_set()
            leaderboard = markdown.leaderboard(state, ending, running=running)
            head, certificate = state.head if len(state.chain) > 1 else None, state.certificate
        artifacts.show("leaderboard", leaderboard)
        if self._shows_head and head and head.number != self._drawn_head:
            artifacts.show("head", markdown.head_page(state, campaign.repository, head))
            self._drawn_head = head.number
        if self._shows_head and certificate:
            artifacts.show("certificate", markdown.certificate_page(state, certificate))


@contextmanager
def updating_ui(campaign: Campaign, *, shows_head: bool = True) -> Iterator[None]:
    keep_secret(campaign.ledger.secrets)
    board = _Board(campaign, shows_head)
    campaign.ledger.listeners.append(board.hear)
    try:
        yield
    finally:
        campaign.ledger.listeners.remove(board.hear)
        board.close()
