"""Whether the run has room for another trial, revision or evaluation."""

import logging

from trialforge.decide.budget import Ending
from trialforge.decide.contenders import runs_held_for_playoff
from trialforge.decide.next_trial import STRIKES, next_trial, would_repeat_itself
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.pacing import wants_proposal
from trialforge.flows.engine.proposing.idea import ideas_among
from trialforge.flows.engine.workers import Workers

log = logging.getLogger(__name__)


def open_trial(campaign: Campaign, workers: Workers) -> Ending | bool:
    """Whether the slots needed one and it started, or the end that bars new trials."""
    state, task = campaign.state, campaign.task
    if ending := _bars_trials(campaign, workers):
        return ending
    if state.current.to_carry:  # proposals build on the carried head
        return False
    returning = [idea for idea in ideas_among(workers.running) if idea.wants_trial]
    if len(returning) >= campaign.remaining.left("trials"):
        return False  # the last trials go to the ideas that have begun
    revising = sum(not idea.is_blocked for idea in returning)
    if not wants_proposal(task, state, campaign.slots, list(campaign.proposal_seconds), revising):
        return False
    team = [member.spec for member in campaign.team.values()]
    if (started := next_trial(state, task, team, campaign.policy)) is None:
        return Ending(
            "no_specialists", f"Every specialist gave up {STRIKES} times in a row; see the trials' feedback."
        )
    if would_repeat_itself(state, team, started):
        return False
    campaign.ledger.record(started)
    return True


def _bars_trials(campaign: Campaign, workers: Workers) -> Ending | None:
    return (
        campaign.ending
        or campaign.remaining.bars_proposing()
        or lacks_time(campaign, workers, evaluations=1 + runs_held_for_playoff(campaign.state, campaign.room))
    )


def bars_revision(campaign: Campaign, workers: Workers) -> str | None:
    promised = sum(idea.revising for idea in ideas_among(workers.running))
    if _bars_trials(campaign, workers) or promised >= campaign.remaining.left("trials"):
        return "The run has no room for another trial."
    return None


def can_finish(workers: Workers) -> bool:
    """A specialist that waits for its trial gets nowhere once no evaluation starts."""
    return len(workers.running) > sum(idea.is_blocked for idea in ideas_among(workers.running))


def lacks_time(campaign: Campaign, workers: Workers, evaluations: int) -> Ending | None:
    """Whether so many more evaluations, after those that run, would eat into the certificate's share."""
    remaining = campaign.remaining
    reserve = remaining.reserve(campaign.slots.count, campaign.room) if campaign.certifies else (0, 0)
    return remaining.lacks_before(reserve, evaluations, workers.evaluating if evaluations else 0)


def take_stock(campaign: Campaign) -> None:
    remaining = campaign.remaining
    campaign.room = remaining.left("time"), remaining.left("evaluator_time")
    if (
        campaign.certifies
        and not campaign.state.frugal
        and not any(remaining.reserve(campaign.slots.count, campaign.room))
    ):
        log.warning(
            "A certificate would take most of this run's budget, so no time is held back for it. "
            "Run `trialforge certify` afterwards, lower `seeds.certificate`, or allow more time."
        )
