"""What processes of this machine use, and which cores they may have."""

import math
import os
import random
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from trialforge.sandbox.watch import Usage

_jobs_on_core: Counter[int] = Counter()
_cores_lock = threading.Lock()


@contextmanager
def reserved_cores(cpus: float) -> Iterator[set[int]]:
    """The cores with the fewest jobs; none where the system has no affinity."""
    cores = list(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    random.SystemRandom().shuffle(cores)  # or two campaigns would crowd on the first cores
    with _cores_lock:
        chosen = set(sorted(cores, key=_jobs_on_core.__getitem__)[: math.ceil(cpus)])
        _jobs_on_core.update(chosen)
    try:
        yield chosen
    finally:
        with _cores_lock:
            _jobs_on_core.subtract(chosen)


def pin(pid: int, cores: set[int]) -> None:
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            if not os.sched_getaffinity(int(thread.name)) <= cores:
                os.sched_setaffinity(int(thread.name), cores)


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


def _own_share(pid: int, resident: int) -> int:
    """Pages that forks share count once, and mapped files, which the kernel can drop, not at all."""
    with suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        if shares := re.findall(r"^Pss_(?:Anon|Shmem):\s+(\d+)", rollup, re.MULTILINE):
            return 1024 * sum(map(int, shares))
    return resident


def measure(processes: Iterable[psutil.Process], memory_cap: int, device: int) -> Usage:
    resident, private, threads = {}, 0, 0
    for process in processes:
        with suppress(psutil.Error):
            memory = process.memory_info()
            threads += process.num_threads()
            resident[process.pid] = memory.rss
            private += memory.rss - getattr(memory, "shared", 0)
    if sum(resident.values()) > memory_cap:  # only then is the slow, exact count worth its price
        private = sum(_own_share(pid, size) for pid, size in resident.items())
    return Usage(private, threads, unlinked_bytes(resident, device))
