"""The flow run of a campaign that this process has already opened.

It lives in a thread, so that a stop can walk away from a server that does not answer.
"""

import asyncio
import contextvars
import logging
import math
import threading
import time
from uuid import UUID

from prefect import State, flow
from prefect._internal.concurrency.threads import get_global_loop
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Failed

from trialforge.errors import HarnessFault
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.inbox import take_requests
from trialforge.flows.engine.workers import POLL_SECONDS
from trialforge.flows.prefect_runtime.flow_run import flow_state, run_in_flow
from trialforge.flows.prefect_runtime.logs import logging_to_flow_run, safe
from trialforge.flows.prefect_runtime.tasks import AsPrefectTasks

log = logging.getLogger(__name__)
PATIENCE = 90
"""For the server to take the end of a run. Prefect's client retries for about a minute."""
PATIENCE_ON_A_STOP = 3
QUIET_SECONDS = 5


class LocalFlow:
    def __init__(self, campaign: Campaign, *, server_ends_too: bool) -> None:
        self._campaign = campaign
        self._server_ends_too = server_ends_too
        self._tasks = AsPrefectTasks()
        self._conducting = threading.Lock()
        self._began = False
        self._fault: Exception | None = None

    def run(self) -> None:
        campaign = self._campaign
        thread = threading.Thread(target=contextvars.copy_context().run, args=(self._flow,), daemon=True)
        thread.start()
        idle_since = math.inf
        while thread.is_alive():
            thread.join(POLL_SECONDS / 2)
            if not self._conducting.acquire(blocking=False):
                idle_since = math.inf
                continue
            take_requests(campaign)
            idle_since = min(idle_since, time.monotonic())
            if time.monotonic() - idle_since > (PATIENCE_ON_A_STOP if campaign.halted else PATIENCE):
                log.warning("Prefect's server may have missed the end of this run. The lineage is whole.")
                _drop_unsent()
                break  # with the lock, so that a flow that has not begun never does
            self._conducting.release()
        if self._fault:
            raise self._fault
        if not self._began and not campaign.halted:
            raise HarnessFault("Prefect's server did not start the flow. Check it and its key")

    def _flow(self) -> None:
        @flow(name="campaign", flow_run_name=self._campaign.state.name, persist_result=False, retries=0)
        def run() -> State[None]:
            with self._conducting, logging_to_flow_run():
                self._began = True
                try:
                    return flow_state(run_in_flow(self._campaign, self._tasks))
                except Exception as fault:  # noqa: BLE001 (`run` raises it)
                    self._fault = fault
                    return Failed(message=safe(f"harness_fault: {fault}"))

        try:
            flow_run = run(return_state=True).state_details.flow_run_id
            for worker in (EventsWorker, APILogWorker):
                worker.drain_all()
            if self._server_ends_too and flow_run:
                self._wait_until_recorded(flow_run)
        except Exception as error:  # noqa: BLE001 (Prefect's client raises httpx's, its own and RuntimeError)
            if self._began:
                log.warning("Prefect's server missed the end of this run (%s). The lineage is whole.", error)
            else:
                self._fault = HarnessFault(
                    f"Prefect's server did not start the flow: {error}. Check it and its key"
                )
            _drop_unsent()

    def _wait_until_recorded(self, flow_run: UUID) -> None:
        """The server queues task runs in memory, and loses what it has not stored when it ends."""
        filters = {
            "flow_runs": FlowRunFilter.model_validate({"id": {"any_": [flow_run]}}),
            "task_runs": TaskRunFilter.model_validate({"state": {"type": {"any_": ["COMPLETED", "FAILED"]}}}),
        }
        body = {name: value.model_dump(mode="json") for name, value in filters.items()}
        stored, changed = -1, time.monotonic()
        with get_client(sync_client=True) as client:
            while time.monotonic() - changed < QUIET_SECONDS:
                if (count := client.request("POST", "/task_runs/count", json=body).json()) != stored:
                    stored, changed = count, time.monotonic()
                if stored >= self._tasks.launched:
                    return
                time.sleep(POLL_SECONDS)


def _drop_unsent() -> None:
    """At exit Prefect would retry every queued event for seconds, and it has no public way to give up."""

    async def cancel_senders() -> None:
        for _ in range(5):  # a cancelled sender then waits to close its connection
            for task in asyncio.all_tasks():
                if getattr(task.get_coro(), "__qualname__", "") == "_QueueServiceBase._run":
                    task.cancel()
            await asyncio.sleep(0.05)

    if loop := get_global_loop().loop:
        asyncio.run_coroutine_threadsafe(cancel_senders(), loop)
