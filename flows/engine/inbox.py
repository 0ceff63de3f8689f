"""Answers the requests that other commands leave for the campaign's holder."""

import time

from trialforge import events
from trialforge.decide.budget import Ending
from trialforge.decide.trial_plan import PERSON
from trialforge.flows.engine.context import Campaign
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.requests import drop_request, waiting_requests


def drop_stale_stops(folder: CampaignFolder, run_started: float) -> None:
    """A stop that was meant for a run that died must not end this one."""
    since = time.time_ns() - int((time.monotonic() - run_started) * 1e9)
    for name, request in waiting_requests(folder).items():
        if request.kind == "stop" and int(name.partition("-")[0]) < since:
            drop_request(folder, name)


def take_requests(campaign: Campaign, *, trials: bool = False) -> None:
    """Stops and notes, and with `trials` also people's own edits."""
    folder, state = campaign.ledger.folder, campaign.state
    for name, request in waiting_requests(folder).items():
        if request.kind == "stop":
            campaign.halt(Ending("stopped", "It was stopped by `trialforge stop`."))
        elif name in state.requests:
            number = state.requests[name]
            if number in state.pending and state.trials[number].proposal is None:
                continue  # the request holds the diff until the trial does
        elif request.kind == "note":
            campaign.ledger.record(events.Noted(text=request.text, request=name))
        else:
            if trials:
                head = state.head.number
                campaign.ledger.record(
                    events.TrialStarted(
                        trial=len(state.trials),
                        kind="proposal",
                        parent=head,
                        base=head,
                        specialist=PERSON,
                        reason="A person submitted it.",
                        request=name,
                    )
                )
            continue
        drop_request(folder, name)
