"""A trial's second step: its tree becomes a commit, and the legality checks read it."""

import threading

from trialforge import events
from trialforge.evaluators.legality.check import check_edit
from trialforge.evaluators.legality.fingerprint import fingerprint
from trialforge.flows.engine.context import Campaign, with_retries
from trialforge.records import Failure, Trial
from trialforge.state.messages import score_text


def submit(campaign: Campaign, trial: Trial, cancel: threading.Event) -> None:
    with_retries(lambda: _submit(campaign, trial), cancel)


def _submit(campaign: Campaign, trial: Trial) -> None:
    repository, trials, tree = campaign.repository, campaign.state.trials, trial.tree or ""
    # A trial from another line also descends from the head that it may replace, so no keep leaves the history.
    forebears = dict.fromkeys((trial.parent, trial.merged_from, trial.base))
    parents = [trials[number].commit or "" for number in forebears if number is not None]
    commit = repository.commit(tree, parents, f"Trial {trial.number}\n\n{trial.hypothesis}", trial.number)
    diff = repository.diff(parents[0], commit) if parents else ""
    code = fingerprint(repository.files(tree))
    failure = _illegal(campaign, trial, tree)
    with campaign.ledger.lock:  # of two equal proposals at once, the second must see the first
        failure = failure or _duplicate(campaign, trial, tree, code) or _rejected(trial)
        campaign.ledger.record(
            events.Submitted(trial=trial.number, commit=commit, diff=diff, fingerprint=code, failure=failure)
        )


def judge_tree(campaign: Campaign, trial: Trial, tree: str) -> Failure | None:
    """What submitting this tree would be refused for."""
    return _illegal(campaign, trial, tree) or _duplicate(
        campaign, trial, tree, fingerprint(campaign.repository.files(tree))
    )


def _rejected(trial: Trial) -> Failure | None:
    if trial.review is None or trial.review.verdict != "rejected":
        return None
    feedback = f"It was not run: the reviewer objects ({trial.review.objection}). {trial.review.reason}"
    return Failure(label="review_rejected", feedback=feedback.strip())


def _illegal(campaign: Campaign, trial: Trial, tree: str) -> Failure | None:
    if trial.parent is None:
        return None
    changes = campaign.repository.changes(campaign.state.trials[trial.parent].commit or "", tree)
    if trial.kind != "proposal" and not changes:
        return None
    own = {spec.name: spec.editable for spec in campaign.task.specialists or ()}
    editable = own.get(trial.specialist or "") if trial.kind == "proposal" else None
    return check_edit(changes, campaign.task, editable) or _illegal_line(campaign, trial, tree)


def _illegal_line(campaign: Campaign, trial: Trial, tree: str) -> Failure | None:
    """A parent other than the head may date from before a rule."""
    if trial.parent == trial.base:
        return None
    changes = campaign.repository.changes(campaign.state.trials[trial.base or 0].commit or "", tree)
    failure = check_edit(changes, campaign.task, None)
    return failure if failure and failure.label == "illegal_edit" else None


def _duplicate(campaign: Campaign, trial: Trial, tree: str, code: str) -> Failure | None:
    state = campaign.state
    if trial.kind != "proposal":
        # Code that was tried against an older head still has to meet this one.
        same = trial.parent is not None and state.trials[trial.parent].fingerprint == code
        return (
            Failure(label="duplicate", feedback=f"The head, trial {trial.parent}, is this code.")
            if same
            else None
        )
    if (number := state.fingerprints.get(code)) is None:
        return None
    earlier = state.trials[number]
    if (
        earlier.failure
        and earlier.failure.label == "size_blocked"
        and campaign.task.limits.count_code
        and earlier.tree != tree
    ):
        return None  # where code counts toward the size, fewer comments are a real change
    if earlier.failure:
        outcome = f"failed with {earlier.failure.label}"
    else:
        outcome = "is being tried now" if earlier.score is None else f"scored {score_text(earlier.score)}"
    feedback = f"Apart from comments and layout this is the code of trial {number}, which {outcome}."
    return Failure(label="duplicate", feedback=f"{feedback} Change what the code does.")
