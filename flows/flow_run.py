"""The body that every campaign's flow run shares, whoever started it."""

from prefect import State
from prefect.exceptions import Pause
from prefect.states import Cancelled, Completed, Failed

from trialforge.budget import Ending
from trialforge.events import FAILED_ENDS
from trialforge.flows.announcements import announce
from trialforge.flows.board import on_the_board
from trialforge.flows.campaign import Campaign
from trialforge.flows.loop import conduct
from trialforge.flows.run_log import safe
from trialforge.flows.tasks import AsPrefectTasks


def conduct_in_flow(campaign: Campaign, tasks: AsPrefectTasks, *, shows_head: bool = True) -> Ending:
    with on_the_board(campaign, shows_head=shows_head):
        ending = None
        try:
            ending = conduct(campaign, tasks)
            return ending
        except Pause:
            campaign.halt(Ending("stopped", "It was suspended in Prefect."))
            raise
        except Exception as fault:
            ending = Ending("harness_fault", str(fault))
            campaign.halt(ending)
            raise
        finally:
            if ending := ending or campaign.halted:
                announce("ended", campaign.state, end=ending.end, reason=ending.reason)


def flow_state(ending: Ending) -> State[None]:
    """A failed trial is a result. Only a campaign that cannot go on is a failed flow."""
    state = Failed if ending.end in FAILED_ENDS else Cancelled if ending.end == "stopped" else Completed
    return state(message=safe(f"{ending.end}: {ending.reason}"))
