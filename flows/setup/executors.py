"""Where a run's evaluations take place: in this machine's sandbox, or on a Ray cluster."""

import logging
import secrets
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from trialforge.config.load import TaskFile
from trialforge.config.run_options import MOST_SLOTS, RunOptions
from trialforge.config.specialists import DEFAULT_TEAM, SpecialistSpec
from trialforge.config.task import Task
from trialforge.decide.trial_plan import PERSON
from trialforge.errors import BadInput
from trialforge.evaluators.data.digests import Digests
from trialforge.evaluators.data.held_out import held_out_paths, hidden_paths, hide_list
from trialforge.evaluators.evaluator import Evaluator
from trialforge.evaluators.forwarding import AnyEvaluator
from trialforge.flows.engine.slots import Slots, plan_slots, warn_if_crowded
from trialforge.flows.setup.store import stoppable, store_of
from trialforge.lineage.artifacts.store import ArtifactStore
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.retry import awaited, in_background
from trialforge.sandbox.choose import open_sandbox
from trialforge.sandbox.protocol import Runtime, SandboxName
from trialforge.state.fold import State

if TYPE_CHECKING:
    from trialforge.lineage.s3.mirror import Mirror

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Executor:
    evaluator: AnyEvaluator
    sandbox: SandboxName
    slots: Slots


def local_slots(task: Task, folder: CampaignFolder, options: RunOptions) -> Slots | None:
    """None for a cluster. What cannot work is refused before the campaign is touched."""
    if not options.ray:
        return plan_slots(task, options.slots, options.gpus)
    if not store_of(folder, options):
        raise BadInput(
            "--ray needs a store, through which code and data travel; add --store s3://BUCKET/PREFIX"
        )
    if options.gpus:
        raise BadInput("Ray gives out a cluster's GPUs; leave out --gpus, and use `ray start --num-gpus`")
    return None


def only_trusted_authors(task: Task, state: State, specs: Sequence[SpecialistSpec]) -> bool:
    """Whether the campaign's code may run unconfined where no sandbox works."""
    listed = task.specialists or DEFAULT_TEAM
    trusted = {PERSON, *(spec.name for spec in listed if not spec.writes_code)}
    return {*state.by_specialist, *(spec.name for spec in specs)} <= trusted


def local_executor(
    taskfile: TaskFile,
    options: RunOptions,
    folder: CampaignFolder,
    digests: Digests,
    store: ArtifactStore,
    slots: Slots,
    *,
    trusted: bool,
) -> Executor:
    task = taskfile.task
    runtime = Runtime(task.image, task.python, hidden_paths(taskfile, options.home), task.dockerfile)
    sandbox, notices = open_sandbox(options.sandbox, runtime, owner=str(folder.path), may_fall_back=trusted)
    for notice in notices:
        log.warning("%s", notice)
    evaluator = Evaluator(
        task, sandbox, folder.scratch, digests, store, slots.count, held_out_paths(taskfile)
    )
    return Executor(evaluator, sandbox.name, slots)


def ray_executor(
    taskfile: TaskFile,
    options: RunOptions,
    mirror: "Mirror",
    digests: Digests,
    run: ExitStack,
    *,
    trusted: bool,
) -> Executor:
    from trialforge.evaluators.ray.cluster import connected
    from trialforge.evaluators.ray.evaluator import RemoteEvaluator
    from trialforge.evaluators.ray.task_bundle import bundle_store, pack_task
    from trialforge.evaluators.ray.worker import WorkerConfig

    task, copy, cancel = taskfile.task, mirror.copy, threading.Event()
    cluster = run.enter_context(connected(options.ray or "", task))
    count = options.slots or (1 if task.timed else min(cluster.slots, MOST_SLOTS))
    warn_if_crowded(task, count)
    prepared_with = (task.python or Path(sys.executable)).parent if hide_list(taskfile) else None
    with stoppable(copy.folder) as stopped, ExitStack() as opening:
        opening.callback(cancel.set)
        task_bundle = pack_task(
            taskfile, options.home, bundle_store(copy.bucket, copy.folder.scratch), digests, stopped
        )
        task_bundle = replace(task_bundle, task=_with_cpus(task, cluster.cpus))
        worker_config = WorkerConfig(
            secrets.token_hex(8),
            copy.store,
            copy.folder.name,
            task_bundle,
            options.sandbox,
            trusted,
            prepared_with,
        )
        evaluator = awaited(
            in_background(lambda: RemoteEvaluator(cluster, worker_config, mirror, digests, cancel)), stopped
        )
    for notice in evaluator.notices:
        log.warning("%s", notice)
    return Executor(evaluator, evaluator.sandbox, Slots([()] * count))


def _with_cpus(task: Task, cpus: float) -> Task:
    """A stage that states no share gets what Ray reserves, not the node."""
    stages = {
        name: stage.model_copy(update={"cpus": stage.cpus or cpus})
        for name, stage in task.stages.named().items()
    }
    return task.model_copy(update={"stages": task.stages.model_copy(update=stages)})
