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
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import psutil

from trialforge.errors import BadInput, HarnessFault
from trialforge.evaluators.digests import Digests
from trialforge.evaluators.evaluator import Evaluator
from trialforge.evaluators.handover import remove_tree
from trialforge.evaluators.held_out import key_files, with_copies
from trialforge.evaluators.shipment import Shipment, parcel_store, unpack
from trialforge.lineage.artifacts import file_digest
from trialforge.lineage.bucket import Bucket
from trialforge.lineage.bucket_store import BucketStore
from trialforge.lineage.home import find_home
from trialforge.lineage.outages import riding_out
from trialforge.options import SandboxChoice
from trialforge.records import Measurement, Split
from trialforge.sandbox.choose import open_sandbox
from trialforge.sandbox.protocol import Runtime, SandboxName


@dataclass(frozen=True)
class Posting:
    """What holds for all of a run's errands. It has no key: a worker uses its own."""

    run: str
    store: str
    campaign: str
    shipment: Shipment
    sandbox: SandboxChoice
    may_fall_back: bool
    prepared_with: Path | None
    """The folder of the interpreter among whose files `prepare` found some to hide."""


@dataclass(frozen=True)
class Bundle:
    """A recipe as one tar file in the store. Its links stay links."""

    key: str
    digest: str


@dataclass(frozen=True)
class Errand:
    work: Literal["measure", "proxy", "smoke", "check"]
    code: Bundle
    seed: int = 0
    split: Split = "dev"
    baseline: Bundle | None = None


class _Artifacts(BucketStore):
    """A short outage must not cost the run that made the artifact."""

    def put(self, folder: Path) -> str:
        return riding_out(partial(super().put, folder))


class Outpost:
    def __init__(self, posting: Posting, cancel: threading.Event) -> None:
        home = find_home()
        self._bucket = Bucket(posting.store)
        folder = home / "worker" / "campaigns" / posting.campaign
        for left in folder.glob("scratch-*"):
            if not psutil.pid_exists(int(left.name.removeprefix("scratch-"))):
                remove_tree(left)
        self._scratch = folder / f"scratch-{os.getpid()}"
        parcels = parcel_store(self._bucket, self._scratch)
        task = unpack(posting.shipment, parcels, home / "worker" / "data", cancel.is_set)
        _check_machine(posting, task.python or Path(sys.executable), task.mounts)
        hidden = (*with_copies(posting.shipment.held_out, home), posting.shipment.home, *key_files())
        with _outside_home(task.dockerfile) as dockerfile:
            sandbox, self.notices = open_sandbox(
                posting.sandbox,
                Runtime(task.image, task.python, hidden, dockerfile),
                owner=str(folder),
                may_fall_back=posting.may_fall_back,
            )
        self.sandbox: SandboxName = sandbox.name
        artifacts = _Artifacts(self._bucket, f"campaigns/{posting.campaign}/artifacts", self._scratch)
        self._evaluator = Evaluator(
            task, sandbox, self._scratch, Digests(home / "digests.json"), artifacts, 1
        )

    def do(self, errand: Errand, gpus: tuple[str, ...], cancel: threading.Event) -> Measurement:
        evaluator, seed = self._evaluator, errand.seed
        with self._fetching(cancel) as fetch:
            code, baseline = fetch(errand.code), fetch(errand.baseline) if errand.baseline else None
            if errand.work == "check":
                return Measurement(failure=evaluator.check(code, cancel=cancel))
            if errand.work == "smoke":
                return evaluator.smoke(code, seed=seed, gpus=gpus, cancel=cancel, baseline=baseline)
            proxy = errand.work == "proxy"
            return evaluator.measure(
                code, seed=seed, split=errand.split, gpus=gpus, cancel=cancel, proxy=proxy, baseline=baseline
            )

    @contextmanager
    def _fetching(self, cancel: threading.Event) -> Iterator[Callable[[Bundle], Path]]:
        self._scratch.mkdir(parents=True, exist_ok=True)
        root = Path(tempfile.mkdtemp(prefix="code-", dir=self._scratch))

        def fetch(bundle: Bundle) -> Path:
            folder = Path(tempfile.mkdtemp(dir=root))
            riding_out(partial(self._bucket.download, bundle.key, folder / "tar"), cancel.is_set)
            if file_digest(folder / "tar") != bundle.digest:
                raise HarnessFault(f"{self._bucket.address(bundle.key)} is damaged")
            with tarfile.open(folder / "tar", "r:") as archive:
                archive.extractall(folder, filter="tar")
            return folder / "recipe"

        try:
            yield fetch
        finally:
            remove_tree(root)


def _check_machine(posting: Posting, python: Path, mounts: tuple[Path, ...]) -> None:
    worker = f"The worker {socket.gethostname()}"
    if missing := [path for path in mounts if not path.exists()]:
        raise BadInput(f"{worker} lacks {missing[0]}; `mounts` do not travel, so put it on every node")
    if posting.prepared_with and posting.prepared_with != python.parent:
        raise BadInput(
            f"{worker} runs the Python in {python.parent}, but the paths that the task hides were found with the "
            f"one in {posting.prepared_with}. Install trialforge at the same path on every node"
        )


@contextmanager
def _outside_home(dockerfile: Path | None) -> Iterator[Path | None]:
    """A build gets nothing from the state folder, so it works on a copy."""
    with tempfile.TemporaryDirectory(prefix="trialforge-build-") as copy:
        yield dockerfile and shutil.copytree(dockerfile.parent, Path(copy, "context")) / dockerfile.name
