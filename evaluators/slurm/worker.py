"""What a Slurm job does on its node: one call of an evaluator, in a sandbox of that node."""

import os
import pickle
import signal
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trialforge.config.run_options import SandboxChoice
from trialforge.config.task import Task
from trialforge.errors import HarnessFault, TrialforgeError
from trialforge.evaluators.data.digests import Digests
from trialforge.evaluators.evaluator import Evaluator
from trialforge.evaluators.forwarding import Call
from trialforge.lineage.artifacts.store import LocalStore
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.retry import in_background
from trialforge.records import Curve
from trialforge.sandbox.choose import open_sandbox
from trialforge.sandbox.host.gpus import available_gpus
from trialforge.sandbox.protocol import Runtime, SandboxName


@dataclass(frozen=True)
class NodeConfig:
    """What holds for all of a run's jobs. Its paths are the same on every node."""

    task: Task
    campaign: CampaignFolder
    hidden: tuple[Path, ...]
    held_out: tuple[Path, ...]
    sandbox: SandboxChoice
    may_fall_back: bool


@dataclass(frozen=True)
class NodeResult:
    node: str
    sandbox: SandboxName
    notices: list[str]
    value: Any
    """What the call gave."""
    seconds: float
    """How long the call took on the node."""


@dataclass(frozen=True)
class NodeJob:
    """Without a call, it only proves the node's sandbox."""

    config: NodeConfig
    call: Call | None
    folder: Path

    @property
    def result_file(self) -> Path:
        """Holds a `NodeResult` or a `TrialforgeError`. A job that was interrupted leaves none."""
        return self.folder / "result"

    @property
    def interruption_file(self) -> Path:
        return self.folder / "interrupted"

    @property
    def curves_file(self) -> Path:
        """The run's curves so far."""
        return self.folder / "curves"

    @property
    def artifacts(self) -> LocalStore:
        return LocalStore(self.folder / "artifacts")

    def __call__(self) -> None:
        # Slurm signals the stage too, whose death or delay is then no failure of the candidate's.
        # SIGCONT comes before a cancel or a preemption, and after a suspension.
        interrupted = threading.Event()
        for number in (signal.SIGTERM, signal.SIGCONT):
            signal.signal(number, lambda *_: interrupted.set())
        working = in_background(lambda: self._work(interrupted))
        while not working.done():
            time.sleep(0.1)
            if not self.folder.exists():  # the campaign's next run has begun
                interrupted.set()
        if interrupted.is_set():
            with suppress(OSError):
                self.interruption_file.touch()
            return
        _hand_back(self.result_file, working.result())

    def _send_curves(self, curves: tuple[Curve, ...]) -> None:
        with suppress(OSError):  # the result has them too
            _hand_back(self.curves_file, curves)

    def _work(self, cancel: threading.Event) -> NodeResult | TrialforgeError:
        config, task, value = self.config, self.config.task, None
        node = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        try:
            sandbox, notices = open_sandbox(
                config.sandbox,
                Runtime.of(task, config.hidden),
                owner=str(config.campaign.path),
                may_fall_back=config.may_fall_back,
            )
            digests, started = Digests(config.campaign.home / "digests.json"), time.monotonic()
            if self.call:
                scratch = config.campaign.scratch
                evaluator = Evaluator(task, sandbox, scratch, digests, self.artifacts, 1, config.held_out)
                # Slurm names a job's devices. With none named, the node's belong to other jobs.
                gpus = available_gpus(None) if "CUDA_VISIBLE_DEVICES" in os.environ else ()
                value = replace(self.call, listener=self._send_curves).make(evaluator, gpus, cancel)
            return NodeResult(node, sandbox.name, notices, value, time.monotonic() - started)
        except TrialforgeError as error:
            error.args = (f"On the Slurm node {node}: {error}", *error.args[1:])
            return error
        except OSError as error:
            return HarnessFault(f"The Slurm node {node} failed: {error}")


def _hand_back(file: Path, value: object) -> None:
    """It makes no folder, since a job learns from the loss of its own that it is not wanted."""
    (draft := file.with_suffix(".draft")).write_bytes(pickle.dumps(value))
    draft.rename(file)
