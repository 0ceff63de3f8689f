"""The Docker sandbox: a fresh container for every job."""

import hashlib
import io
import os
import platform
import tarfile
import threading
from contextlib import suppress
from typing import Any

import docker
from docker.errors import APIError, ImageNotFound
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit

from trialforge.errors import BadInput, HarnessFault
from trialforge.sandbox.docker.container import ENGINE_ERRORS, Container
from trialforge.sandbox.docker.dockerfile import built_image
from trialforge.sandbox.host.folders import Scratch, User, harness_user, scratch_for
from trialforge.sandbox.host.gpus import find_devices, with_driver
from trialforge.sandbox.host.interpreter import find_interpreter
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


def _said(error: Exception) -> str:
    if isinstance(error, APIError):
        return one_line(str(error.explanation), 300)
    return "permission denied" if "Permission denied" in str(error) else "no answer"


def _connect() -> tuple[docker.APIClient, dict[str, Any]]:
    try:
        api = docker.from_env(timeout=60, max_pool_size=64).api
        return api, api.info()
    except ENGINE_ERRORS as error:
        address = os.environ.get("DOCKER_HOST") or "its default socket"
        cure = "join the docker group" if "denied" in _said(error) else "start it, or set DOCKER_HOST"
        raise HarnessFault(f"Docker is not reachable at {address} ({_said(error)}); {cure}") from error


class DockerSandbox:
    name: SandboxName = "docker"

    def __init__(self, runtime: Runtime, owner: Owner) -> None:
        self._hidden, self._owner = runtime.hidden, owner
        self._api, self._engine = _connect()
        self._rootless = "name=rootless" in (self._engine.get("SecurityOptions") or ())
        self._interpreter = None if runtime.image_key else find_interpreter(runtime.python)
        try:
            self._sweep()
            image = self._image_for(runtime)
        except ENGINE_ERRORS as error:
            raise HarnessFault(f"the Docker engine failed ({_said(error)}); check its log") from error
        self._image_id = image["Id"]
        self.image = str(self._interpreter or self._image_id)
        if self._interpreter:
            self._path = f"{BIN}:{self._interpreter.executable.parent}:{SYSTEM_PATH}"
        else:
            variables = dict(entry.partition("=")[::2] for entry in (image["Config"] or {}).get("Env") or ())
            self._path = f"{variables.get('PATH', SYSTEM_PATH)}:{BIN}"

    def _sweep(self) -> None:
        for container in self._api.containers(all=True, filters={"label": LABEL}):
            if self._owner.abandoned(container["Labels"][LABEL]):
                self._remove(container["Id"])

    def _remove(self, container: str) -> None:
        with suppress(*ENGINE_ERRORS):  # if the engine is away, the next run's sweep does it
            self._api.remove_container(container, force=True, v=True)

    def _inspect(self, image: str) -> dict[str, Any]:
        return dict(self._api.inspect_image(image))  # type: ignore[no-untyped-call]

    def _image_for(self, runtime: Runtime) -> dict[str, Any]:
        if runtime.dockerfile:
            return self._inspect(built_image(self._api, runtime.dockerfile, runtime.hidden))
        return self._pulled(runtime.image) if runtime.image else self._empty_image()

    def _pulled(self, name: str) -> dict[str, Any]:
        try:
            with suppress(ImageNotFound):
                return self._inspect(name)
            for progress in self._api.pull(name, stream=True, decode=True):
                if "error" in progress:
                    raise APIError(name, explanation=progress["error"])
            return self._inspect(name)
        except docker.errors.DockerException as error:
            why = _said(error) if isinstance(error, APIError) else one_line(str(error), 200)
            raise BadInput(
                f"the image {name} is not here and cannot be pulled ({why}); "
                "check `image` in the task file, or pull or build it yourself"
            ) from error

    def _empty_image(self) -> dict[str, Any]:
        """Nothing but a place to mount this machine's system and interpreter."""
        if platform.system() != "Linux" or self._api.base_url != "http+docker://localhost":
            raise HarnessFault(
                "this Docker engine cannot run this machine's Python; set `image` in the task file"
            )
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
        job, mark = with_driver(job) if self._interpreter else job, self._owner.new_mark()
        user = _NOBODY if os.geteuid() == 0 and not self._rootless else harness_user()
        with scratch_for(job, job.workdir.parent / mark, user) as scratch:
            settings = self._settings(job, scratch, mark)
            try:
                identity = self._api.create_container(**settings)["Id"]
                return supervise(lambda: Container(self._api, identity, job.workdir), job, scratch, cancel)
            except ENGINE_ERRORS as error:
                cure = "GPUs in an image need the NVIDIA Container Toolkit" if job.gpus else "check its log"
                raise HarnessFault(f"the Docker engine failed ({_said(error)}); {cure}") from error
            finally:
                self._remove(mark)

    def _settings(self, job: Job, scratch: Scratch, mark: str) -> dict[str, Any]:
        view = build_view(job, scratch, self._interpreter, self._hidden)
        gpu_variables, gpu_settings = self._gpus(job)
        memory = max(job.caps.memory, _LEAST_MEMORY)
        host_config = self._api.create_host_config(
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            userns_mode="host",  # or an engine that remaps users could not write the job's folders
            init=True,
            mounts=[
                Mount(str(mount.target), str(mount.source), "bind", read_only=not mount.writable)
                for mount in view.mounts
            ],
            mem_limit=memory,
            memswap_limit=memory,
            nano_cpus=round(max(0.01, min(job.caps.cpus, self._engine["NCPU"])) * 1e9),
            pids_limit=process_backstop(job.caps),
            shm_size=job.caps.shm,
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            log_config=LogConfig(type="none"),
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
