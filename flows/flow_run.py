"""The body that every campaign's flow run shares, whoever started it."""

import logging

from prefect import State, flow
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Cancelled, Completed, Failed

from trialforge.budget import Ending
from trialforge.errors import HarnessFault
from trialforge.events import FAILED_ENDS
from trialforge.flows.board import on_the_board
from trialforge.flows.campaign import Campaign, halting_on_signals
from trialforge.flows.loop import conduct
from trialforge.flows.tasks import AsPrefectTasks

log = logging.getLogger(__name__)
FLUSH_SECONDS = 3


def conduct_in_flow(campaign: Campaign) -> Ending:
    # Prefect has just put in its own handler, which would raise in the middle of any write.
    with halting_on_signals(campaign), on_the_board(campaign):
        return conduct(campaign, AsPrefectTasks())


def flow_state(ending: Ending) -> State[None]:
    """A failed trial is a result. Only a campaign that cannot go on is a failed flow."""
    state = Failed if ending.end in FAILED_ENDS else Cancelled if ending.end == "stopped" else Completed
    return state(message=f"{ending.end}: {ending.reason}")


def run_as_flow(campaign: Campaign) -> None:
    """For a campaign that this process has already opened."""
    began: list[bool] = []
    faults: list[Exception] = []

    @flow(name="campaign", flow_run_name=campaign.state.name, persist_result=False, retries=0)
    def run() -> State[None]:
        began.append(True)
        try:
            return flow_state(conduct_in_flow(campaign))
        except Exception as fault:
            faults.append(fault)
            raise

    try:
        run(return_state=True)
    except Exception as error:  # Prefect's client raises httpx's errors, its own and RuntimeError
        if not began:
            raise HarnessFault(
                f"Prefect's server did not start the flow: {error}. Check it and its key"
            ) from error
        log.warning("Prefect's server missed the end of this run (%s). The lineage is whole.", error)
    for worker in (EventsWorker, APILogWorker):
        worker.drain_all(timeout=FLUSH_SECONDS)
    if faults:
        raise faults[0]
