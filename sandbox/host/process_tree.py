"""Finds the processes that belong to a command."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from trialforge.sandbox.host.orphans import MARK_VARIABLE, variables_of


class OpenProcessTree:
    """Each new process of the machine is looked at once: ours has our parent, our session or our mark."""

    def __init__(self, mark: str) -> None:
        """Make it before the command starts."""
        self._mark = mark
        self._members: dict[int, psutil.Process] = {}
        self._strangers = set(psutil.pids())

    def members(self, leader: int) -> list[psutil.Process]:
        alive = set(psutil.pids())
        self._strangers &= alive
        self._members = {pid: process for pid, process in self._members.items() if pid in alive}
        parents = {}
        for pid in sorted(alive - self._strangers - self._members.keys()):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                parent, variables = process.ppid(), variables_of(process)
                ours = parent in self._members or os.getsid(pid) == leader
                if ours or variables.get(MARK_VARIABLE) == self._mark:
                    self._members[pid] = process
                    continue
                parents[process] = parent
                # One that is between two programs shows no variables, so it is looked at again.
                if variables or time.time() - process.create_time() > 5:
                    self._strangers.add(pid)
        while late := [process for process, parent in parents.items() if parent in self._members]:
            for process in late:  # process ids wrap around, so a child can come before its parent
                self._members[process.pid] = process
                del parents[process]
        return list(self._members.values())


class EnclosedProcessTree:
    """In a process namespace, whose init adopts every orphan, all descend from one that is known.

    So the cost is that of the command's own processes, however many the other slots start.
    """

    def __init__(self) -> None:
        self._members: dict[int, psutil.Process] | None = None

    def members(self, leader: int) -> list[psutil.Process]:
        known, found = self._members or {}, {}
        waiting = [leader] if self._members is None else list(known)
        while waiting:
            if (pid := waiting.pop()) not in found:
                with suppress(psutil.Error, OSError):
                    waiting += _children(pid)
                    found[pid] = known.get(pid) or psutil.Process(pid)
        self._members = found
        return list(found.values())


def kernel_lists_children() -> bool:
    return Path(f"/proc/self/task/{os.getpid()}/children").exists()


def _children(pid: int) -> list[int]:
    found: list[int] = []
    # Without pathlib, which would double the price of a sample.
    for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
        with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as listing:  # noqa: PTH123
            found += map(int, listing.read().split())
    return found
