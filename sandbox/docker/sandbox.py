"""The Docker sandbox: a fresh container for every job."""

import hashlib
import io
import os
import re
import tarfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, ImageNotFound
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit

from trialforge.errors import BadInput, HarnessFault
from trialforge.sandbox.docker.container import ENGINE_ERRORS, Container
from trialforge.sandbox.docker.default_image import default_image
from trialforge.sandbox.docker.dockerfile import built_image
from trialforge.sandbox.docker.engine import Engine, said
from trialforge.sandbox.docker.image_masks import hidden_in_image, masks
from trialforge.sandbox.host.folders import Scratch, User, harness_user, scratch_for
from trialforge.sandbox.host.gpus import find_devices, with_driver
from trialforge.sandbox.host.interpreter import Interpreter, find_interpreter
from trialforge.sandbox.host.limits import gated, process_backstop, supervise
from trialforge.sandbox.host.mounts import (
    BIN,
    HOSTNAME,
    SYSTEM_PATH,
    WORKDIR,
    build_view,
    environment,
    system_links,
)
from trialforge.sandbox.host.orphans import Owner
from trialforge.sandbox.protocol import Job, Outcome, Runtime, SandboxName
from trialforge.text import one_line

LABEL = "trialforge.mark"
_NOBODY = User(65534, 65534)
_LEAST_MEMORY = 6 * 2**20  # the engine refuses less
_DAY = 86400


class DockerSandbox:
    name: SandboxName = "docker"

    def __init__(self, runtime: Runtime, owner: Owner) -> None:
        self._hidden, self._owner, self._engine = runtime.hidden, owner, Engine.connect()
        self._api, self._rootless = self._engine.api, self._engine.rootless
        self.caveats, self.notices = self._engine.caveats, list[str]()
        python = find_interpreter(runtime.python, runtime.library_path)
        self._interpreter = python if self._engine.mounts_interpreter and not runtime.image_key else None
        try:
            self._sweep()
            image = self._image_for(runtime, python)
        except ENGINE_ERRORS as error:
            raise HarnessFault(f"the Docker engine failed ({said(error)}); check its log") from error
        self._image_id = image["Id"]
        self.image = str(self._interpreter or self._image_id)
        self._masked_in_image: dict[Path, bool] = {}
        if self._interpreter:
            self._path = f"{BIN}:{self._interpreter.executable.parent}:{SYSTEM_PATH}"
        else:
            variables = dict(entry.partition("=")[::2] for entry in (image["Config"] or {}).get("Env") or ())
            self._path = f"{variables.get('PATH', SYSTEM_PATH)}:{BIN}"
            self._masked_in_image = hidden_in_image(self, owner, python, runtime.hidden)

    def _sweep(self) -> None:
        for container in self._api.containers(all=True, filters={"label": LABEL}):
            mark = container["Labels"][LABEL]
            stale = container["State"] != "running" and time.time() - container["Created"] > _DAY
            if self._owner.abandoned(mark) or (stale and self._owner.is_elsewhere(mark)):
                self._remove(container["Id"])

    def _remove(self, container: str) -> None:
        with suppress(*ENGINE_ERRORS):  # if the engine is away, the next run's sweep does it
            self._api.remove_container(container, force=True, v=True)

    def _inspect(self, image: str) -> dict[str, Any]:
        return dict(self._api.inspect_image(image))  # type: ignore[no-untyped-call]

    def _image_for(self, runtime: Runtime, python: Interpreter) -> dict[str, Any]:
        if runtime.dockerfile:
            return self._inspect(built_image(self._api, runtime.dockerfile, runtime.hidden))
        if runtime.image:
            return self._pulled(runtime.image)
        if self._interpreter:
            return self._empty_image()
        name, notice = default_image(self._api, python, runtime.code, runtime.commands)
        self.notices.append(notice)
        return self._inspect(name)

    def _pulled(self, name: str) -> dict[str, Any]:
        try:
            with suppress(ImageNotFound):
                return self._inspect(name)
            for progress in self._api.pull(name, stream=True, decode=True):
                if "error" in progress:
                    raise APIError(name, explanation=progress["error"])
            return self._inspect(name)
        except docker.errors.DockerException as error:
            why = said(error) if isinstance(error, APIError) else one_line(str(error), 200)
            raise BadInput(
                f"the image {name} is not here and cannot be pulled ({why}); "
                "check --image or `image` in the task file, or pull or build it yourself"
            ) from error

    def _empty_image(self) -> dict[str, Any]:
        """Nothing but a place to mount this machine's system and interpreter."""
        links = system_links()
        tag = hashlib.sha256(repr(links).encode()).hexdigest()[:12]
        with suppress(ImageNotFound):
            return self._inspect(f"trialforge-empty:{tag}")
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            # The engine mounts its init in /sbin, so that cannot be a link into the read-only /usr.
            for name, destination in {"sbin": "", "etc": "", **{k.name: v for k, v in links.items()}}.items():
                entry = tarfile.TarInfo(name)
                entry.type = tarfile.SYMTYPE if destination else tarfile.DIRTYPE
                entry.linkname, entry.mode = str(destination), 0o755
                tar.addfile(entry)
        self._api.import_image_from_data(archive.getvalue(), repository="trialforge-empty", tag=tag)
        return self._inspect(f"trialforge-empty:{tag}")

    def run(self, job: Job, cancel: threading.Event) -> Outcome:
        job = self._interpreter.given_to(with_driver(job)) if self._interpreter else job
        mark = self._owner.new_mark()
        user = _NOBODY if os.geteuid() == 0 and not self._rootless else harness_user()
        with scratch_for(job, job.workdir.parent / mark, user) as scratch:
            settings = self._settings(job, scratch, mark)
            try:
                identity = self._api.create_container(**settings)["Id"]
                return supervise(lambda: Container(self._api, identity, job.workdir), job, scratch, cancel)
            except ENGINE_ERRORS as error:
                cure = "GPUs in an image need the NVIDIA Container Toolkit" if job.gpus else "check its log"
                if re.search("(?i)mounts denied|bind source path does not exist", said(error)):
                    cure = "the engine must see that folder: in Docker Desktop, add it under Resources, File sharing"
                raise HarnessFault(f"the Docker engine failed ({said(error)}); {cure}") from error
            finally:
                self._remove(mark)

    def _settings(self, job: Job, scratch: Scratch, mark: str) -> dict[str, Any]:
        view = build_view(job, scratch, self._interpreter, self._hidden)
        gpu_variables, gpu_settings = self._gpus(job)
        memory, cores = max(job.caps.memory, _LEAST_MEMORY), min(job.caps.cpus, self._engine.info["NCPU"])
        limits: dict[str, dict[str, Any]] = {
            "memory": {"mem_limit": memory, "memswap_limit": memory},
            "cpus": {"nano_cpus": round(max(0.01, cores) * 1e9)},
            "processes": {"pids_limit": process_backstop(job.caps)},
        }
        enforced = {
            key: value
            for name, keys in limits.items()
            if self._engine.enforces(name)
            for key, value in keys.items()
        }
        host_config = self._api.create_host_config(
            network_mode="host" if job.network else "none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            userns_mode="host",  # or an engine that remaps users could not write the job's folders
            init=True,
            mounts=[
                Mount(str(mount.target), str(mount.source), "bind", read_only=not mount.writable)
                for mount in (*view.mounts, *masks(self._masked_in_image, scratch))
            ],
            shm_size=job.caps.shm,
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            log_config=LogConfig(type="none"),
            **enforced,
            **gpu_settings,
        )
        return {
            "image": self._image_id,
            "name": mark,
            "labels": {LABEL: mark},
            "entrypoint": gated(job.command, WORKDIR, census=job.caps.processes),
            "working_dir": "/",
            "hostname": HOSTNAME,
            # To a rootless engine, root is the user who runs it.
            "user": "0:0" if self._rootless else f"{scratch.user.uid}:{scratch.user.gid}",
            "environment": environment(job, view.places, self._path) | gpu_variables,
            "stdin_open": True,
            "healthcheck": {"test": ["NONE"]},
            "use_config_proxy": False,
            "host_config": host_config,
        }

    def _gpus(self, job: Job) -> tuple[dict[str, str], dict[str, Any]]:
        if job.gpus and not self._interpreter:
            request = DeviceRequest(device_ids=list(job.gpus), capabilities=[["gpu"]])
            return {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(job.gpus))))}, {
                "device_requests": [request]
            }
        # This machine's /usr has the driver's libraries already, and is closed to the toolkit's copies.
        devices = find_devices(job.gpus)
        variables = {"CUDA_VISIBLE_DEVICES": devices.visible, "NVIDIA_VISIBLE_DEVICES": "void"}
        return variables, {"devices": [f"{node}:{node}:rw" for node in devices.nodes]}
