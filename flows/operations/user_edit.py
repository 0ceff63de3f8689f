"""A person's own hypothesis and diff, as a trial of a campaign."""

from collections.abc import Callable
from pathlib import Path

from trialforge.config.load import TaskFile, load_task
from trialforge.config.run_options import RunOptions
from trialforge.errors import BadInput, TrialforgeError
from trialforge.lineage.home import CampaignFolder, existing_campaign
from trialforge.lineage.journal.ledger import AlreadyRunning, read_state
from trialforge.lineage.requests import Request, checked_text, drop_request, leave_request
from trialforge.records import Trial
from trialforge.text import redact, secrets_in_environment


def taskfile_of(campaign: str, home: Path) -> TaskFile:
    """The task that a campaign last ran on, as it is on disk now."""
    known = read_state(existing_campaign(home, campaign))[0].task
    if known is None or known.reference is None:
        raise BadInput(f"The campaign {campaign} has no code to run: it was imported, or never started")
    return load_task(known.reference, home)


def try_edit(
    options: RunOptions, hypothesis: str, diff: str, run: Callable[[TaskFile, RunOptions], object]
) -> Trial | None:
    """`run` conducts the campaign. Gives None where a running campaign takes the edit over."""
    folder = existing_campaign(options.home, options.campaign or "")
    task = taskfile_of(folder.name, options.home)
    if not diff.strip() or len(diff) > 4 * task.task.limits.diff_size:
        raise BadInput(
            "The diff is empty, or far over `limits.diff_size`; give a unified diff against the head"
        )
    if redact(diff, secrets_in_environment()) != diff:
        raise BadInput("The diff holds the value of a key from your environment; take it out")
    request = leave_request(
        folder, Request(kind="trial", text=checked_text(hypothesis, "hypothesis"), diff=diff)
    )
    try:
        run(task, options.model_copy(update={"trials": 0, "certify": False}))
    except AlreadyRunning:
        return None
    except TrialforgeError:
        drop_request(folder, request)
        raise
    return _trial_of(folder, request)


def _trial_of(folder: CampaignFolder, request: str) -> Trial:
    state, _ = read_state(folder)
    if (number := state.requests.get(request)) is None:
        drop_request(folder, request)
        raise TrialforgeError(f"The edit was not tried. {state.ended.reason if state.ended else ''}")
    return state.trials[number]
