"""A trial's first step: a specialist, a person or a merge gives it a tree of code."""

import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from trialforge import events
from trialforge.agents.advisers.reviewer import Reviewer
from trialforge.agents.brief.build import build_brief
from trialforge.agents.editing.match import EditRefused
from trialforge.agents.editing.parse_reply import apply_reply
from trialforge.agents.protocol import Workbench
from trialforge.evaluators.legality.check import may_edit
from trialforge.flows.engine.advice import account_for, distil_if_due, review_drafts
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.following.carry import carried
from trialforge.flows.engine.retries import with_retries
from trialforge.flows.engine.team import Member
from trialforge.lineage.database.specialist_sql import query_unsealed
from trialforge.lineage.git.merge import Conflict, merge
from trialforge.lineage.git.repository import IllegalEdit
from trialforge.lineage.requests import waiting_requests
from trialforge.records import Failure, Proposal, Review, Trial, present
from trialforge.state.messages import trial_name
from trialforge.text import redact


def propose(campaign: Campaign, trial: Trial, cancel: threading.Event) -> None:
    if trial.kind == "merge":
        campaign.ledger.record(with_retries(lambda: _merged(campaign, trial), cancel))
        return
    member, saved = campaign.team.get(trial.specialist or ""), _saved(campaign, trial)
    if not campaign.state.authorship.is_proposed_by_a_specialist(trial.number):
        member = None
    if member and not saved:
        distil_if_due(campaign, member, cancel)
    started = time.monotonic()
    if member and member.reviewer:
        proposed = _best_draft(campaign, trial, member, member.reviewer, cancel)
    else:
        proposed = _as_proposed(saved[0]) if saved else _draft(campaign, trial, member, cancel)
    campaign.ledger.record(proposed)
    if not saved:
        campaign.proposal_seconds.append(time.monotonic() - started)


def _saved(campaign: Campaign, trial: Trial) -> list[events.Drafted]:
    return list(campaign.state.drafts.get(trial.number, {}).values())


def _as_proposed(draft: events.Drafted, review: Review | None = None) -> events.Proposed:
    return events.Proposed(trial=draft.trial, proposal=draft.proposal, tree=draft.tree, review=review)


def _draft(
    campaign: Campaign, trial: Trial, member: Member | None, cancel: threading.Event, place: int = 0
) -> events.Proposed:
    with campaign.checkout(_parent_commit(campaign, trial)) as checkout:
        if member:
            proposal = _ask(campaign, trial, member, checkout, cancel, place)
        else:
            proposal = _persons_edit(campaign, trial, checkout)
        if proposal.gave_up:
            result: str | Failure = Failure(label="no_edit", feedback=proposal.gave_up)
        else:
            result = _snapshot(campaign, trial, checkout, cancel)
    tree, failure = (result, None) if isinstance(result, str) else (None, result)
    return events.Proposed(trial=trial.number, proposal=proposal, tree=tree, failure=failure)


def _best_draft(
    campaign: Campaign, trial: Trial, member: Member, reviewer: Reviewer, cancel: threading.Event
) -> events.Proposed:
    """Each draft is in the journal before the next is asked for, so a continued run pays for none twice."""
    account, latest = account_for(campaign, trial.number, "review", cancel), None
    for place in range(
        max((draft.draft + 1 for draft in _saved(campaign, trial)), default=0), reviewer.section.drafts
    ):
        if place and reviewer.adviser.absence(account):
            break
        latest = _draft(campaign, trial, member, cancel, place)
        if latest.tree:
            campaign.ledger.record(
                events.Drafted(trial=trial.number, proposal=latest.proposal, tree=latest.tree, draft=place)
            )
    saved = _saved(campaign, trial)
    # What would fail anyway is not worth an opinion, and keeps its own label.
    usable = {
        draft.tree: draft
        for draft in saved
        if not campaign.state.preflights.get(draft.tree)
        and not with_retries(partial(campaign.submissions.judge, trial, draft.tree), cancel)
    }
    if not (drafts := list(usable.values())):
        return latest or _as_proposed(saved[0])
    review = review_drafts(campaign, trial, reviewer, drafts, cancel)
    return _as_proposed(drafts[review.chosen - 1], review)


def _parent_commit(campaign: Campaign, trial: Trial) -> str:
    return present(campaign.state.trials[present(trial.parent)].commit)


def _snapshot(campaign: Campaign, trial: Trial, checkout: Path, cancel: threading.Event) -> str | Failure:
    parent, most = _parent_commit(campaign, trial), campaign.task.limits.diff_size
    try:
        return with_retries(
            lambda: campaign.repository.snapshot_edit(checkout, parent, max_bytes=most), cancel
        )
    except IllegalEdit as refusal:
        return refusal.failure


def _ask(
    campaign: Campaign, trial: Trial, member: Member, checkout: Path, cancel: threading.Event, place: int
) -> Proposal:
    ledger, state = campaign.ledger, campaign.state

    def check(*, smoke: bool = False) -> Failure | None:
        tree = _snapshot(campaign, trial, checkout, cancel)
        if isinstance(tree, Failure):
            return tree
        failure = campaign.submissions.judge(trial, tree)
        if failure or not smoke:
            return failure
        if campaign.evaluations.needs_preflight(tree):
            with campaign.slots.take(f"{trial_name(trial)}, smoke", cancel) as gpus:
                campaign.evaluations.preflight(trial.number, tree, gpus, cancel)
        return state.preflights.get(tree)

    def save(proposal: Proposal) -> None:
        if isinstance(tree := _snapshot(campaign, trial, checkout, cancel), str):
            ledger.record(events.Drafted(trial=trial.number, proposal=proposal, tree=tree, draft=place))

    def earlier(number: int) -> Trial | None:
        found = state.trials[number] if 0 <= number < len(state.trials) else None
        return None if found and found.failure and found.failure.label == "harness_abort" else found

    bench = Workbench(
        checkout=checkout,
        may_edit=may_edit(campaign.task, member.spec.editable),
        check=check,
        smoke=lambda: check(smoke=True),
        save=save,
        trial=earlier,
        query=lambda query: with_retries(lambda: query_unsealed(ledger.folder, query), cancel),
        **vars(account_for(campaign, trial.number, "proposal", cancel)),
    )
    if campaign.task.control == "no_lineage":
        bench = replace(bench, trial=lambda _: None, query=lambda _: "The lineage is switched off.")
    with ledger.lock:
        brief = build_brief(state, campaign.task, member.spec, trial.number, state.noise)
    if mate := brief.excerpt.mate:
        diff = partial(campaign.repository.diff, _parent_commit(campaign, trial), present(mate.commit))
        brief = replace(brief, mate_diff=redact(with_retries(diff, cancel), ledger.secrets))
    drafts = tuple(draft.proposal.hypothesis for draft in _saved(campaign, trial))
    return member.specialist.propose(replace(brief, drafts=drafts), bench)


def _persons_edit(campaign: Campaign, trial: Trial, checkout: Path) -> Proposal:
    for name, request in waiting_requests(campaign.ledger.folder).items():
        if campaign.state.requests.get(name) == trial.number:
            try:
                apply_reply(
                    checkout, request.diff, lambda _: True
                )  # what may be edited is for legality to say
            except EditRefused as refusal:
                return Proposal(
                    hypothesis=request.text, gave_up=f"The diff does not apply to the head. {refusal}"
                )
            return Proposal(hypothesis=request.text)
    return Proposal(hypothesis="", gave_up="Its diff was taken back before it was applied.")


def _merged(campaign: Campaign, trial: Trial) -> events.Proposed:
    trials = campaign.state.trials
    if trial.carried_from is not None:
        return carried(trials, campaign.repository, trial)
    winner = trials[present(trial.merged_from)]
    base, head = present(trials[present(winner.base)].commit), _parent_commit(campaign, trial)
    result = merge(campaign.repository, base, head, present(winner.commit))
    proposal = winner.proposal or Proposal(hypothesis="")
    if isinstance(result, Conflict):
        feedback = f"Trial {winner.number} won, but does not combine with the newer head. {result.feedback}"
        return events.Proposed(
            trial=trial.number, proposal=proposal, failure=Failure(label="merge_conflict", feedback=feedback)
        )
    return events.Proposed(trial=trial.number, proposal=proposal, tree=result)
