"""Evaluates in a sandbox of this machine."""

import logging

from trialforge.config.run_options import RunOptions
from trialforge.config.task import Task
from trialforge.evaluators.data.held_out import held_out_paths, hidden_paths
from trialforge.evaluators.evaluator import Evaluator
from trialforge.flows.engine.slots import plan_slots
from trialforge.flows.setup.executors.protocol import OpenExecutor, RunResources
from trialforge.lineage.home import CampaignFolder
from trialforge.sandbox.choose import caveats_of, open_sandbox
from trialforge.sandbox.protocol import Runtime

log = logging.getLogger(__name__)


class LocalExecutor:
    def __init__(self, task: Task, folder: CampaignFolder, options: RunOptions) -> None:
        self._folder, self._sandbox = folder, options.sandbox
        self.slots = plan_slots(task, options.slots, options.gpus)

    def open(self, run: RunResources) -> OpenExecutor:
        task, folder = run.taskfile.task, self._folder
        runtime = Runtime.of(task, hidden_paths(run.taskfile, folder.home))
        sandbox, notices = open_sandbox(
            self._sandbox, runtime, owner=str(folder.path), may_fall_back=run.trusted
        )
        for notice in notices:
            log.warning("%s", notice)
        held_out = held_out_paths(run.taskfile)
        evaluator = Evaluator(
            task, sandbox, folder.scratch, run.digests, run.artifacts, self.slots.count, held_out
        )
        return OpenExecutor(evaluator, sandbox.name, self.slots, caveats_of(sandbox))
