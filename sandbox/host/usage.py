"""What processes of this machine use, and which cores they may have."""

import math
import os
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from trialforge.sandbox.host.limits import ResourceUsage

_SEATS_PER_CORE = 1024


@contextmanager
def reserved_cores(cpus: float, *, guest: bool = False) -> Iterator[set[int]]:
    """The cores with the fewest jobs, over all campaigns; none where the system has no affinity."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    chosen: set[int] = set()
    with ExitStack() as held:
        for specialist in range(_SEATS_PER_CORE):
            for core in cores:
                if len(chosen) < cpus and core not in chosen and _take_seat(core, specialist, held):
                    chosen.add(core)
            if len(chosen) >= min(cpus, len(cores)):
                break
        if guest:
            held.close()
        yield chosen or set(cores[: math.ceil(cpus)])


def _take_seat(core: int, specialist: int, held: ExitStack) -> bool:
    """An abstract socket's name is a lock that all users share, that needs no file and dies with its holder."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0trialforge-core-{core}-{specialist}")
    except OSError:
        lock.close()
        return False
    held.enter_context(lock)
    return True


def pin(pid: int, cores: set[int]) -> None:
    with suppress(OSError):
        for thread in map(int, os.listdir(f"/proc/{pid}/task")):  # noqa: PTH208 (faster)
            if not os.sched_getaffinity(thread) <= cores:
                os.sched_setaffinity(thread, cores)


def unlinked_bytes(pids: Iterable[int], device: int) -> int:
    """The size of the deleted files on one disk that these processes hold open."""
    sizes = {}
    for pid in pids:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    status = descriptor.stat()
                    if status.st_nlink == 0 and status.st_dev == device:
                        sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def _own_share(process: psutil.Process) -> int:
    """Pages that forks share count once, and mapped files, which the kernel can drop, not at all."""
    with suppress(OSError):
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        if shares := re.findall(r"^Pss_(?:Anon|Shmem):\s+(\d+)", rollup, re.MULTILINE):
            return 1024 * sum(map(int, shares))
    with suppress(psutil.Error):  # read again, since it may have ended
        return int(process.memory_info().rss)
    return 0


def measure(processes: Iterable[psutil.Process], memory_cap: int) -> ResourceUsage:
    resident, private, threads = {}, 0, 0
    for process in processes:
        with suppress(psutil.Error):
            memory = process.memory_info()
            threads += process.num_threads()
            resident[process] = memory.rss
            private += memory.rss - getattr(memory, "shared", 0)
    if sum(resident.values()) > memory_cap:  # only then is the slow, exact count worth its price
        private = sum(map(_own_share, resident))
    return ResourceUsage(private, threads)
