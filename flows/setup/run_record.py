"""Records the start of a run, narrates it, and gives it a named end however it stops."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from trialforge import events
from trialforge.decide.budget import Ending
from trialforge.decide.endings import ending_of
from trialforge.decide.next_trial import fresh_seed
from trialforge.errors import TrialforgeError
from trialforge.flows.engine.context import Campaign
from trialforge.flows.setup.executors.protocol import OpenExecutor
from trialforge.records import present
from trialforge.state.messages import narrate

log = logging.getLogger(__name__)
UNCONFINED = "Candidates ran as plain processes, which can read the evaluator's files and the held-out data."
NETWORKED = "Candidates had the network in {}, so they could fetch answers, a trained model or more compute."


@contextmanager
def recording_the_run(
    campaign: Campaign, seed: int | None, executor: OpenExecutor, *, searching: bool
) -> Iterator[None]:
    state = campaign.state
    campaign.ledger.listeners.append(
        lambda event: log.info("%s", line) if (line := narrate(event, state)) else None
    )
    _start(campaign, seed, executor)
    fault = Ending("harness_fault", "trialforge failed unexpectedly; the run's output has the details.")
    try:
        yield
    except TrialforgeError as error:
        fault = ending_of(error)
        raise
    finally:
        ending = campaign.search_ended or fault
        if searching and not campaign.leaves_end:
            campaign.ledger.record(events.RunEnded(end=ending.end, reason=ending.reason))
        else:
            campaign.ledger.record(events.RunEnded(end=None))


def _start(campaign: Campaign, seed: int | None, executor: OpenExecutor) -> None:
    state, slots, sandbox = campaign.state, campaign.slots.count, executor.sandbox
    caveats = [*dict.fromkeys(caveat for member in campaign.team.values() for caveat in member.caveats)]
    if online := [
        name for name, stage in campaign.task.stages.named().items() if stage.network and name != "score"
    ]:
        caveats.append(NETWORKED.format(" and ".join(online)))
    for caveat in caveats:
        log.warning("%s", caveat)
    if sandbox == "process":
        caveats.insert(0, UNCONFINED)
    if seed is not None and state.task and state.task.forked_from:
        seed = fresh_seed(seed, "fork", state.name)  # or it would draw the seeds of its source again
    if seed is None:
        seed = state.seed if state.has_run else secrets.randbits(48)
    tuners = tuple(name for name, member in campaign.team.items() if not member.spec.writes_code)
    campaign.ledger.record(
        events.RunStarted(
            seed=seed, sandbox=sandbox, slots=slots, caveats=(*caveats, *executor.caveats), tuners=tuners
        )
    )
    team = f"; specialists: {', '.join(campaign.team)}" if campaign.team else ""
    log.info(
        "Campaign %s: %d slot%s in the %s sandbox%s.",
        state.name,
        slots,
        "s" * (slots != 1),
        sandbox,
        team,
    )
    if state.chain:
        campaign.repository.set_head(present(state.head.commit))
    for number in sorted(state.pending):
        if state.trials[number].kind == "ablation":
            campaign.ledger.record(
                events.Decided(trial=number, status="discard", feedback="It was broken off.")
            )
