"""Serves Prefect's UI with the deployments."""

from collections.abc import Callable
from typing import Any

from trialforge.config.load import load_task
from trialforge.config.run_options import RunOptions
from trialforge.errors import BadInput
from trialforge.files import expand_home
from trialforge.flows import serve as serving
from trialforge.flows.engine.team import active_specialists
from trialforge.lineage.home import find_home


def serve(
    host: str,
    port: int,
    task: str | None,
    cron: str | None,
    on_ready: Callable[[str, dict[str, Any]], None],
    *,
    approve: bool | None = None,
    approval_time: str | None = None,
    export: str | None = None,
    **given: Any,
) -> None:
    """`given` are options of `run`, from which the forms and the nightly runs start.

    The three before it stay as they last were where they are None. An empty `export` means no folder.
    """
    defaults = {name: value for name, value in given.items() if value is not None}
    options = RunOptions.checked(home=find_home(), **defaults)
    if task is not None:  # whatever can be refused now must not wait for the night
        taskfile = load_task(task, options.home)
        active_specialists(taskfile.task, options.model)
        task = taskfile.reference
    elif cron is not None:
        raise BadInput("--cron needs a task to run; add --task TASK")
    publishing = {
        "approve": approve,
        "approval_time": approval_time,
        "export": export and str(expand_home(export).absolute()),
    }
    defaults |= {name: value for name, value in publishing.items() if value is not None}
    serving.serve(options.home, host, port, task, cron, defaults, on_ready)
