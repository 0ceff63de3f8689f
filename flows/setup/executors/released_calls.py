"""Released functions that chose and opened an executor. Only core/released_paths.py leads here."""

from collections.abc import Sequence
from contextlib import ExitStack

from trialforge.config.load import TaskFile
from trialforge.config.run_options import RunOptions
from trialforge.config.specialists import SpecialistSpec
from trialforge.config.task import Task
from trialforge.evaluators.data.digests import Digests
from trialforge.flows.engine.slots import Slots
from trialforge.flows.setup.executors import choose
from trialforge.flows.setup.executors.local import LocalExecutor
from trialforge.flows.setup.executors.protocol import OpenExecutor, RunResources
from trialforge.flows.setup.executors.ray import RayExecutor
from trialforge.lineage.artifacts.store import ArtifactStore, LocalStore
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.s3.mirror import Mirror
from trialforge.state.fold import State


def local_slots(task: Task, folder: CampaignFolder, options: RunOptions) -> Slots | None:
    return getattr(choose.choose_executor(task, folder, options), "slots", None)


def only_trusted_authors(task: Task, state: State, specs: Sequence[SpecialistSpec]) -> bool:
    return choose.only_trusted_authors(state, specs)


def on_this_machine(
    taskfile: TaskFile,
    options: RunOptions,
    folder: CampaignFolder,
    digests: Digests,
    store: ArtifactStore,
    slots: Slots,
    *,
    trusted: bool,
) -> OpenExecutor:
    executor = LocalExecutor(taskfile.task, folder, options)
    executor.slots = slots
    return executor.open(RunResources(taskfile, digests, store, None, trusted, ExitStack()))


def on_the_cluster(
    taskfile: TaskFile,
    options: RunOptions,
    mirror: Mirror,
    digests: Digests,
    run: ExitStack,
    *,
    trusted: bool,
) -> OpenExecutor:
    folder = mirror.copy.folder
    resources = RunResources(taskfile, digests, LocalStore(folder.artifacts), mirror, trusted, run)
    return RayExecutor(taskfile.task, folder, options).open(resources)
