"""The plain process: limits and a clean environment, but no walls."""

import os
import tempfile
import threading
from pathlib import Path

from trialforge.sandbox.host.child import LocalCommand
from trialforge.sandbox.host.folders import harness_user, scratch_for
from trialforge.sandbox.host.gpus import with_driver
from trialforge.sandbox.host.interpreter import Interpreter
from trialforge.sandbox.host.limits import gated, supervise
from trialforge.sandbox.host.mounts import SYSTEM_PATH, environment
from trialforge.sandbox.host.orphans import MARK_VARIABLE, Owner
from trialforge.sandbox.host.usage import reserved_cores
from trialforge.sandbox.protocol import Job, Outcome, SandboxName


class ProcessSandbox:
    name: SandboxName = "process"

    def __init__(self, interpreter: Interpreter, owner: Owner) -> None:
        self.image = str(interpreter)
        self._interpreter, self._owner = interpreter, owner

    def run(self, job: Job, cancel: threading.Event) -> Outcome:
        job = self._interpreter.given_to(with_driver(job))
        mark, python = self._owner.new_mark(), self._interpreter.executable
        # Not beside the job's folders: sockets are made under TMPDIR, and their paths must be short.
        root = Path(tempfile.gettempdir(), mark)
        with scratch_for(job, root, harness_user()) as scratch:
            scratch.alias("python", str(python))
            scratch.alias("python3", str(python))
            places = {name: path.absolute() for name, path in job.inputs.items()}
            places |= {"HOME": scratch.home, "TMPDIR": scratch.tmp, "TRIAL_OUTPUT": job.output.absolute()}
            path = os.pathsep.join([str(scratch.bin), str(python.parent), SYSTEM_PATH])
            env = environment(job, places, path) | {MARK_VARIABLE: mark}
            env |= {"CUDA_VISIBLE_DEVICES": ",".join(job.gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
            words = gated(job.command, job.workdir.absolute())
            cores = reserved_cores(job.caps.cpus, guest=job.guest)
            return supervise(
                lambda: LocalCommand(words, env, job.workdir, job.caps.memory, cores, enclosed=False),
                job,
                scratch,
                cancel,
            )
