"""The advisers' part in a trial's first step: lessons before the proposal, and a review after it."""

import threading
from collections.abc import Sequence

from trialforge import events
from trialforge.agents.advisers.lessons import Distiller, distilling_facts
from trialforge.agents.advisers.reviewer import Offer, Reviewer, tried_before
from trialforge.agents.protocol import Account, NoAdvice
from trialforge.decide.next_trial import fresh_seed
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.retries import with_retries
from trialforge.flows.engine.team import Member
from trialforge.lesson_records import Lesson
from trialforge.records import Review, Role, Trial, present
from trialforge.state.lesson_check import check_claim
from trialforge.text import redact

_SEEDS = 2**31


def account_for(campaign: Campaign, trial: int | None, role: Role, cancel: threading.Event) -> Account:
    return Account(
        record_call=lambda call: campaign.ledger.record(
            events.ModelCalled(trial=trial, call=call, role=role)
        ),
        may_spend=lambda: campaign.remaining.left("cost") > 0,
        cancel=cancel,
    )


def distil_if_due(campaign: Campaign, member: Member, cancel: threading.Event) -> None:
    """One proposal waits for the new lessons. The others go ahead with those that stand."""
    distiller = member.distiller
    if distiller is None or not distiller.busy.acquire(blocking=False):
        return
    try:
        account = account_for(campaign, None, "lessons", cancel)
        if campaign.state.lessons.unread >= distiller.section.every and not distiller.adviser.absence(
            account
        ):
            _distil(campaign, distiller, account)
    finally:
        distiller.busy.release()


def _distil(campaign: Campaign, distiller: Distiller, account: Account) -> None:
    ledger, state = campaign.ledger, campaign.state
    with ledger.lock:
        facts = distilling_facts(state, campaign.task)
    try:
        claims = distiller.distil(facts, account)
    except NoAdvice as silence:
        ledger.record(events.Distilled(reason=str(silence)))
        return
    with ledger.lock:  # so that no trial is decided between the check and the record
        lessons: list[Lesson] = []
        for number, claim in enumerate(claims, start=state.lessons.drawn + 1):
            standing = [
                *state.lessons.standing.values(),
                *(new for new in lessons if new.status == "accepted"),
            ]
            lessons.append(check_claim(claim, number, state.trials, standing))
        ledger.record(events.Distilled(lessons=tuple(lessons)))


def review_drafts(
    campaign: Campaign,
    trial: Trial,
    reviewer: Reviewer,
    drafts: Sequence[events.Drafted],
    cancel: threading.Event,
) -> Review:
    """Whether a rejection is run anyway follows from the seed and the trial's number, which no model can steer."""
    ledger, state = campaign.ledger, campaign.state
    parent = present(state.trials[present(trial.parent)].commit)
    diffs = with_retries(lambda: [campaign.repository.diff(parent, draft.tree) for draft in drafts], cancel)
    offers = [
        Offer(draft.proposal.hypothesis, redact(diff, ledger.secrets))
        for draft, diff in zip(drafts, diffs, strict=True)
    ]
    with ledger.lock:
        tried = tried_before(state, campaign.task, trial)
    with campaign.checkout(parent) as source:
        review = reviewer.review(offers, tried, source, account_for(campaign, trial.number, "review", cancel))
    sampled = fresh_seed(state.seed, "audit", trial.number) < reviewer.section.audit * _SEEDS
    return (
        review.model_copy(update={"verdict": "audited"})
        if review.verdict == "rejected" and sampled
        else review
    )
