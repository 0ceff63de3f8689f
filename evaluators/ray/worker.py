"""What a worker on another machine does: fetch the code, evaluate it in a sandbox, store the artifact."""

import os
import shutil
import socket
import sys
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from trialforge.config.run_options import SandboxChoice
from trialforge.errors import BadInput, HarnessFault
from trialforge.evaluators.data.digests import Digests
from trialforge.evaluators.data.held_out import key_files, with_copies
from trialforge.evaluators.evaluator import Evaluator
from trialforge.evaluators.forwarding import Call
from trialforge.evaluators.ray.curves import send_curves
from trialforge.evaluators.ray.task_bundle import TaskBundle, bundle_store, unpack
from trialforge.files import remove_tree
from trialforge.lineage.artifacts.store import file_digest
from trialforge.lineage.home import find_home
from trialforge.lineage.retry import retry_outages
from trialforge.lineage.s3.artifacts import BucketStore
from trialforge.lineage.s3.bucket import Bucket
from trialforge.sandbox.choose import open_sandbox
from trialforge.sandbox.protocol import Runtime, SandboxName


@dataclass(frozen=True)
class WorkerConfig:
    """What holds for all of a run's calls. It has no key: a worker uses its own."""

    run: str
    store: str
    campaign: str
    task_bundle: TaskBundle
    sandbox: SandboxChoice
    may_fall_back: bool
    prepared_with: Path | None
    """The folder of the interpreter among whose files `prepare` found some to hide."""


@dataclass(frozen=True)
class CodeBundle:
    """A recipe as one tar file in the store. Its links stay links."""

    key: str
    digest: str

    @property
    def curves_key(self) -> str:
        """Where the run of this code leaves its curves so far."""
        return f"{self.key}.curves"


class _Artifacts(BucketStore):
    """A short outage must not cost the run that made the artifact."""

    def put(self, folder: Path) -> str:
        return retry_outages(partial(super().put, folder))


class RemoteWorker:
    def __init__(self, worker_config: WorkerConfig, cancel: threading.Event) -> None:
        home = find_home()
        self._bucket = Bucket(worker_config.store)
        folder = home / "worker" / "campaigns" / worker_config.campaign
        for left in folder.glob("scratch-*"):
            if not psutil.pid_exists(int(left.name.removeprefix("scratch-"))):
                remove_tree(left)
        self._scratch = folder / f"scratch-{os.getpid()}"
        bundled_paths = bundle_store(self._bucket, self._scratch)
        task = unpack(worker_config.task_bundle, bundled_paths, home / "worker" / "data", cancel.is_set)
        _check_machine(worker_config, task.python or Path(sys.executable), task.mounts)
        hidden = (
            *with_copies(worker_config.task_bundle.held_out, home),
            worker_config.task_bundle.home,
            *key_files(),
        )
        with _outside_home(task.dockerfile) as dockerfile:
            sandbox, self.notices = open_sandbox(
                worker_config.sandbox,
                replace(Runtime.of(task, hidden), dockerfile=dockerfile),
                owner=str(folder),
                may_fall_back=worker_config.may_fall_back,
            )
        self.sandbox: SandboxName = sandbox.name
        artifacts = _Artifacts(self._bucket, f"campaigns/{worker_config.campaign}/artifacts", self._scratch)
        self._evaluator = Evaluator(
            task, sandbox, self._scratch, Digests(home / "digests.json"), artifacts, 1
        )

    def do(self, call: Call, gpus: tuple[str, ...], cancel: threading.Event) -> Any:
        call = replace(call, listener=partial(send_curves, self._bucket, call.arguments["code"].curves_key))
        with self._fetching(cancel) as fetch:
            return call.converted(CodeBundle, fetch).make(self._evaluator, gpus, cancel)

    @contextmanager
    def _fetching(self, cancel: threading.Event) -> Iterator[Callable[[CodeBundle], Path]]:
        self._scratch.mkdir(parents=True, exist_ok=True)
        root = Path(tempfile.mkdtemp(prefix="code-", dir=self._scratch))

        def fetch(bundle: CodeBundle) -> Path:
            folder = Path(tempfile.mkdtemp(dir=root))
            retry_outages(partial(self._bucket.download, bundle.key, folder / "tar"), cancel.is_set)
            if file_digest(folder / "tar") != bundle.digest:
                raise HarnessFault(f"{self._bucket.address(bundle.key)} is damaged")
            with tarfile.open(folder / "tar", "r:") as archive:
                archive.extractall(folder, filter="tar")
            return folder / "recipe"

        try:
            yield fetch
        finally:
            remove_tree(root)


def _check_machine(worker_config: WorkerConfig, python: Path, mounts: tuple[Path, ...]) -> None:
    worker = f"The worker {socket.gethostname()}"
    if missing := [path for path in mounts if not path.exists()]:
        raise BadInput(f"{worker} lacks {missing[0]}; `mounts` do not travel, so put it on every node")
    if worker_config.prepared_with and worker_config.prepared_with != python.parent:
        raise BadInput(
            f"{worker} runs the Python in {python.parent}, but the paths that the task hides were found with the "
            f"one in {worker_config.prepared_with}. Install trialforge at the same path on every node"
        )


@contextmanager
def _outside_home(dockerfile: Path | None) -> Iterator[Path | None]:
    """A build gets nothing from the state folder, so it works on a copy."""
    with tempfile.TemporaryDirectory(prefix="trialforge-build-") as copy:
        yield dockerfile and shutil.copytree(dockerfile.parent, Path(copy, "context")) / dockerfile.name
