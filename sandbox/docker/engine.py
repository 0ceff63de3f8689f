"""Reaches a Docker engine, and reads what it can do."""

import os
import platform
from dataclasses import dataclass
from typing import Any, Self

import docker
from docker.errors import APIError

from trialforge.errors import HarnessFault
from trialforge.sandbox.docker.container import ENGINE_ERRORS
from trialforge.text import one_line

_LIMITS = {"cpus": "CpuCfsQuota", "memory": "MemoryLimit", "processes": "PidsLimit"}
_DELEGATE = (
    "Put `[Service]` and `Delegate=cpu cpuset io memory pids` on two lines of "
    "/etc/systemd/system/user@.service.d/delegate.conf, run `sudo systemctl daemon-reload`, and log in again"
)


def said(error: Exception) -> str:
    if isinstance(error, APIError):
        return one_line(str(error.explanation), 300)
    return "permission denied" if "Permission denied" in str(error) else "no answer"


@dataclass(frozen=True)
class Engine:
    api: docker.APIClient
    info: dict[str, Any]

    @classmethod
    def connect(cls) -> Self:
        """To DOCKER_HOST, else to the context that the `docker` command uses."""
        try:
            api = docker.from_env(timeout=60, max_pool_size=64).api
            return cls(api, api.info())
        except ENGINE_ERRORS as error:
            address = os.environ.get("DOCKER_HOST") or "its default socket"
            if "denied" in said(error):
                cure = "join the docker group (`sudo usermod -aG docker $USER`), and log in again"
            elif platform.system() == "Darwin":
                cure = "start Docker Desktop, or set DOCKER_HOST"
            elif "microsoft" in platform.release().lower():
                cure = "start Docker Desktop, and turn on its WSL integration for this distribution"
            else:
                cure = "start it, or set DOCKER_HOST"
            raise HarnessFault(f"Docker is not reachable at {address} ({said(error)}); {cure}") from error

    @property
    def rootless(self) -> bool:
        return "name=rootless" in (self.info.get("SecurityOptions") or ())

    @property
    def mounts_interpreter(self) -> bool:
        """Not from inside a virtual machine, nor for a harness that is itself in one of its containers."""
        return (
            platform.system() == "Linux"
            and self.api.base_url == "http+docker://localhost"
            and "Docker Desktop" not in self.info.get("OperatingSystem", "")
            and not (self.info.get("Name") != platform.node() and os.path.lexists("/.dockerenv"))
        )

    def enforces(self, limit: str) -> bool:
        return bool(self.info.get(_LIMITS[limit], True))

    @property
    def caveats(self) -> list[str]:
        """The limits that it cannot hold a container to, with the cure."""
        if not (missing := [f"`{limit}`" for limit in _LIMITS if not self.enforces(limit)]):
            return []
        if not self.rootless:
            cure = "Turn on the kernel's cgroup controller for it"
        elif self.info.get("CgroupVersion") == "1":
            cure = "Rootless Docker needs cgroup v2: boot with `systemd.unified_cgroup_hierarchy=1`"
        else:
            cure = _DELEGATE
        return [f"This Docker engine cannot hold a stage to its {' or '.join(missing)}. {cure}."]
