"""Watches one stage from outside, by its files' access times, which works for any language and sandbox."""

import os
import shutil
from dataclasses import replace
from importlib import resources
from pathlib import Path

from trialforge.records import FileUse
from trialforge.sandbox.protocol import Job

_REPORT = ".trialforge-watched"
_LARGEST_REPORT = 10**7
_MOST_MISSED = 1000
_HOOKED = 'export TRIAL_WATCHED="$PWD" PYTHONPATH="$TRIAL_WATCHER${PYTHONPATH:+:$PYTHONPATH}"\n'


class StageWatch:
    """Make it before the job runs."""

    def __init__(self, job: Job) -> None:
        self._workdir = job.workdir
        self._paths = {path.relative_to(job.workdir).as_posix(): path for path in job.workdir.rglob("*")}
        self._files = [name for name, path in self._paths.items() if path.is_file() and not path.is_symlink()]
        for name in self._files:
            # Under `relatime`, a read moves an access time only if that is older than the content.
            os.utime(self._paths[name], ns=(0, self._paths[name].stat().st_mtime_ns))

    def hooked(self, job: Job) -> Job:
        """The job, with Python made to report what no access time shows: the files that it does not find."""
        folder = job.workdir.with_name("watcher")
        folder.mkdir()
        with resources.as_file(resources.files(__package__) / "sitecustomize.py.txt") as hook:
            shutil.copyfile(hook, folder / "sitecustomize.py")
        return replace(job, command=_HOOKED + job.command, inputs={**job.inputs, "TRIAL_WATCHER": folder})

    def result(self, *, hooked: bool) -> FileUse | None:
        """None where nothing seems to have been read, as on a file system that is mounted `noatime`."""
        unopened = {name for name in self._files if _is_unread(self._paths[name])}
        if len(unopened) == len(self._files):
            return None
        noted = self._noted() if hooked else {}
        return FileUse(
            opened=_names(set(self._files) - unopened),
            unopened=_names(unopened),
            ran=_names(noted.get("ran", set()) & set(self._files)),
            missed=_names(noted.get("missed", set()) - {*self._paths, "."})[:_MOST_MISSED],
            listed=_names(noted.get("listed", set())),
        )

    def _noted(self) -> dict[str, set[str]]:
        report = self._workdir / _REPORT
        noted: dict[str, set[str]] = {}
        if report.is_file() and not report.is_symlink():
            with report.open("rb") as file:
                for entry in os.fsdecode(file.read(_LARGEST_REPORT)).split("\0")[:-1]:
                    kind, _, path = entry.partition(" ")
                    noted.setdefault(kind, set()).add(path)
        return noted


def _is_unread(path: Path) -> bool:
    try:
        return path.lstat().st_atime_ns == 0
    except OSError:  # the stage moved or removed it
        return False


def _names(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(filter(str.isprintable, names)))
