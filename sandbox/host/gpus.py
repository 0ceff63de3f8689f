"""Which GPUs there are, and what a sandbox must be given to use one."""

import os
import re
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from trialforge.errors import BadInput, HarnessFault
from trialforge.sandbox.protocol import Job

_DEVICE = re.compile(r"[0-9]+|(GPU|MIG)-[\w/-]+")
_SHARED_NODES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg")
DEV = Path("/dev")


def _nvidia_smi(*arguments: str) -> str | None:
    try:
        done = subprocess.run(
            ["nvidia-smi", *arguments], capture_output=True, text=True, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout


def _split(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def available_gpus(requested: str | None) -> tuple[str, ...]:
    """Those of `--gpus`, else of the caller's CUDA_VISIBLE_DEVICES, else all that nvidia-smi lists."""
    if requested is not None:
        for device in _split(requested):
            if not _DEVICE.fullmatch(device):
                raise BadInput(f"--gpus: {device!r} is no GPU; give indexes or UUIDs, such as 2,3")
        return tuple(_split(requested))
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        listed = _nvidia_smi("--query-gpu=index", "--format=csv,noheader") or ""
    devices = []
    for device in _split(listed):
        if not _DEVICE.fullmatch(device):
            break  # as CUDA does, for which "-1" means none
        devices.append(device)
    return tuple(devices)


@dataclass(frozen=True)
class Devices:
    nodes: tuple[Path, ...]
    visible: str
    """For CUDA_VISIBLE_DEVICES: UUIDs, since CUDA renumbers the devices that it can open."""


@cache
def _identify(gpu: str) -> tuple[str, str | None]:
    """The UUID, and the number of the device node, which is not always the index."""
    report = _nvidia_smi("-q", "-x", "-i", gpu) or ""
    uuid, minor = re.search(r"<uuid>(.+?)<", report), re.search(r"<minor_number>(\d+)<", report)
    if not uuid:
        raise HarnessFault(f"nvidia-smi does not know GPU {gpu}; give --gpus one that `nvidia-smi -L` lists")
    return uuid[1], minor[1] if minor else None


def find_devices(gpus: tuple[str, ...]) -> Devices:
    if not gpus:
        return Devices((), "")
    if slices := [gpu for gpu in gpus if gpu.startswith("MIG-")]:
        raise BadInput(f"{slices[0]} is a MIG slice, which needs Docker and an `image`; or give whole GPUs")
    found = [_identify(gpu) for gpu in gpus]
    nodes = [DEV / name for name in (*_SHARED_NODES, *(f"nvidia{minor}" for _, minor in found))]
    return Devices(tuple(node for node in nodes if node.exists()), ",".join(uuid for uuid, _ in found))


def with_driver(job: Job) -> Job:
    """Some clusters keep the driver's libraries where only the caller's LD_LIBRARY_PATH finds them."""
    folders = [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    drivers = [folder for folder in folders if folder.is_absolute() and any(folder.glob("libcuda.so.1"))]
    if not job.gpus or not drivers:
        return job
    search = ":".join(filter(None, [job.env.get("LD_LIBRARY_PATH"), *map(str, drivers)]))
    return replace(job, mounts=(*job.mounts, *drivers), env={**job.env, "LD_LIBRARY_PATH": search})
