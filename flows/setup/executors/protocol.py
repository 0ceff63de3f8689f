"""What every executor does: it gives a run an evaluator, and slots to call it in."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from trialforge.config.load import TaskFile
from trialforge.config.run_options import RunOptions
from trialforge.config.task import Task
from trialforge.evaluators.data.digests import Digests
from trialforge.evaluators.forwarding import AnyEvaluator
from trialforge.flows.engine.slots import Slots
from trialforge.flows.setup.store import stoppable
from trialforge.lineage.artifacts.store import ArtifactStore
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.retry import awaited, in_background
from trialforge.sandbox.protocol import SandboxName

if TYPE_CHECKING:
    from trialforge.lineage.s3.mirror import Mirror

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class RunResources:
    """What a run has once it holds its campaign, and the task's data is prepared."""

    taskfile: TaskFile
    digests: Digests
    artifacts: ArtifactStore
    mirror: "Mirror | None"
    """The campaign's copy in S3, if it has one."""
    trusted: bool
    """Whether the code may run unconfined where no sandbox works."""
    closing: ExitStack
    """Closed when the run ends, however it does."""


@dataclass(frozen=True)
class OpenExecutor:
    evaluator: AnyEvaluator
    sandbox: SandboxName
    slots: Slots
    caveats: tuple[str, ...] = ()
    """What it cannot enforce. Certificates repeat them."""


class Executor(Protocol):
    def __init__(self, task: Task, folder: CampaignFolder, options: RunOptions) -> None:
        """Raises `BadInput` for what cannot work, before the campaign is touched."""

    def open(self, run: RunResources) -> OpenExecutor:
        """Prove that evaluations can run, and end those that a killed run of the campaign left."""


def unless_stopped(folder: CampaignFolder, work: Callable[[threading.Event], _Result]) -> _Result:
    """For a wait on a cluster. A stop or a signal sets the event that `work` gets, and ends the run."""
    cancel = threading.Event()
    with stoppable(folder) as stopped, ExitStack() as waiting:
        waiting.callback(cancel.set)
        return awaited(in_background(lambda: work(cancel)), stopped)
