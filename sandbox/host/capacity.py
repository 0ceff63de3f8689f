"""The cores and the memory that this process may use: in a container or a Slurm job, less than the machine has."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Capacity:
    cores: float
    memory: int


def capacity() -> Capacity:
    cores: list[float] = [
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ]
    memory = [psutil.virtual_memory().total]
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max") or _numbers(
            folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
        )
        cores += [quota[0] / quota[1]] if quota and quota[0] > 0 else []
    for folder in _cgroups("memory"):
        memory += _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes")
    # Not every cluster enforces an allocation with cgroups.
    allocated = _variable("SLURM_CPUS_ON_NODE")
    megabytes = _variable("SLURM_MEM_PER_NODE") or _variable("SLURM_MEM_PER_CPU") * allocated
    return Capacity(min(filter(None, [*cores, allocated])), min(filter(None, [*memory, megabytes * 2**20])))


def _cgroups(controller: str) -> Iterator[Path]:
    """Ours and those above it, of cgroup v2 or v1. In a container the top one is the container's own."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / folder for folder in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """None where a file is absent, or says `max`."""
    with suppress(OSError, ValueError):
        return [int(word) for file in files for word in file.read_text().split()]
    return []


def _variable(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0
