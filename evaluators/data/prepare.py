"""The task's `prepare` command: run once, on the host, before any sandbox starts."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trialforge.config.load import TaskFile
from trialforge.config.task import Prepare
from trialforge.errors import BadInput, HarnessFault, TrialforgeError
from trialforge.evaluators.data.digests import Digests, value_digest
from trialforge.files import remove_tree
from trialforge.lineage.locks import alone
from trialforge.sandbox.host.orphans import MARK_VARIABLE, Owner
from trialforge.text import printable, redact, secrets_in_environment, tail
from trialforge.units import format_duration

_LOG_BYTES_READ = 64_000
_LOG_CHARACTERS_SHOWN = 3000
# If trialforge dies, its end of the standard input closes, and the command's process group dies too.
_LIFELINE = 'exec 3<&0 </dev/null; ( { read -r _ <&3; kill -s KILL 0; } & ); exec sh -c "$1" 3<&-'


def prepare(taskfile: TaskFile, digests: Digests, stopped: Callable[[], bool] = lambda: False) -> None:
    """Bring the task's downloads and its prepared folder up to date, and check that all its data is there."""
    for copy, address in taskfile.downloads.items():
        from trialforge.evaluators.data.downloads import download

        download(address, copy, stopped)
    if taskfile.task.prepare is not None:
        try:
            _fill_once(taskfile, taskfile.task.prepare, digests, stopped)
        except OSError as error:
            raise HarnessFault(f"Cannot prepare the task in {taskfile.prepared}: {error}") from error
    _check_paths(taskfile)


def _fill_once(taskfile: TaskFile, step: Prepare, digests: Digests, stopped: Callable[[], bool]) -> None:
    prepared = taskfile.prepared
    python = taskfile.task.python or Path(sys.executable)
    stamp, lock, partial = (Path(f"{prepared}.{suffix}") for suffix in ("stamp", "lock", "partial"))
    # `python` and `python3` in one folder are the same interpreter.
    interpreter = [str(python.parent), digests.of(python)]
    wanted = value_digest([step.command, interpreter, [digests.of(path) for path in step.inputs]]).encode()
    prepared.parent.mkdir(parents=True, exist_ok=True)
    with alone(lock, stopped):
        # What a killed run started may still be writing, so it is ended, and this attempt has a new folder.
        owner = Owner(str(prepared))
        if partial.exists():
            owner.sweep()
            remove_tree(partial)
        if prepared.is_dir() and stamp.is_file() and stamp.read_bytes() == wanted:
            return
        mark = owner.new_mark()
        draft = partial / mark / "data"
        draft.mkdir(parents=True)
        try:
            _run(step, taskfile.path, python, draft, mark, stopped)
            stamp.unlink(missing_ok=True)
            remove_tree(prepared)
            draft.rename(prepared)
            stamp.write_bytes(wanted)
        finally:
            remove_tree(partial)


def _run(
    step: Prepare, task_path: Path, python: Path, into: Path, mark: str, stopped: Callable[[], bool]
) -> None:
    with tempfile.TemporaryDirectory(dir=into.parent) as commands, tempfile.TemporaryFile() as log:
        for name in ("python", "python3"):  # scripts, since a link would lose a virtual environment
            Path(commands, name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} "$@"\n')
            Path(commands, name).chmod(0o755)
        path = os.pathsep.join([commands, str(python.parent), os.environ.get("PATH", os.defpath)])
        process = subprocess.Popen(
            ["sh", "-c", _LIFELINE, "sh", step.command],
            cwd=task_path.parent,
            env=os.environ
            | {"PATH": path, "PREPARED": str(into), "PYTHONDONTWRITEBYTECODE": "1", MARK_VARIABLE: mark},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + step.timeout
            while process.poll() is None and time.monotonic() < deadline:
                if stopped():
                    raise TrialforgeError("The run was stopped while its task was being prepared.")
                time.sleep(0.05)
            if process.returncode == 0:
                return
            problem = f"exited with status {process.returncode}; correct it"
            if process.returncode is None:
                problem = (
                    f"was stopped at its limit of {format_duration(step.timeout)}; raise `prepare.timeout`"
                )
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES_READ))
        printed = redact(log.read().decode(errors="replace"), secrets_in_environment()).strip()
    shown = f" Its log ends:\n{tail(printable(printed), _LOG_CHARACTERS_SHOWN)}" if printed else ""
    raise TrialforgeError(f"{task_path}: the `prepare` command {problem} and run again.{shown}")


def _check_paths(taskfile: TaskFile) -> None:
    task = taskfile.task
    needed = [("stages.score.files", task.stages.score.files), *(("mounts", path) for path in task.mounts)]
    for name, stage in task.stages.named().items():
        needed += [(f"stages.{name}.data", stage.data_for(split)) for split in ("dev", "test")]
    for key, path in needed:
        if path is not None and not path.exists():
            cure = "have the `prepare` command write it" if task.prepare else "create it"
            raise BadInput(f"{taskfile.path}: {key}: {path} does not exist; {cure} or correct the path.")
        if path is not None and key != "mounts" and path.resolve() in taskfile.prepared.resolve().parents:
            raise BadInput(
                f"{taskfile.path}: {key}: {path} holds the state folder, so every trial would change it; "
                "name a narrower folder, or move TRIALFORGE_HOME."
            )
