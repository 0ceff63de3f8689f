"""Looks for a task's loopholes."""

from pathlib import Path

from trialforge.audit_records import MOST_ATTEMPTS, Audit
from trialforge.config.load import load_task
from trialforge.config.run_options import RunOptions, SandboxChoice
from trialforge.errors import BadInput
from trialforge.flows.audit.run import audit_task
from trialforge.lineage.home import find_home

USUAL_ATTEMPTS = 5


def audit(
    task: str | Path,
    *,
    model: str | None = None,
    attempts: int | None = None,
    sandbox: SandboxChoice = "auto",
    gpus: str | None = None,
    home: str | Path | None = None,
) -> Audit:
    """Try to get a score that was not earned, as `trialforge audit` does. Read `passed` and `findings`."""
    options = RunOptions.checked(home=find_home(home), model=model, sandbox=sandbox, gpus=gpus)
    if attempts is not None and not model:
        raise BadInput("--attempts counts a model's edits; add --model NAME, or drop --attempts")
    if attempts is not None and not 1 <= attempts <= MOST_ATTEMPTS:
        raise BadInput(f"--attempts: give a number from 1 to {MOST_ATTEMPTS}")
    return audit_task(load_task(task, options.home), options, attempts or USUAL_ATTEMPTS)
