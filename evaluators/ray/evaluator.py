"""An evaluator whose work is done on a cluster. The journal stays with the controller."""

import secrets
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from trialforge.errors import Cancelled, HarnessFault
from trialforge.evaluators.data.digests import Digests, evaluator_digest
from trialforge.evaluators.ray.cluster import Cluster
from trialforge.evaluators.ray.worker import CodeBundle, RemoteJob, WorkerConfig
from trialforge.evaluators.stages import Jobs
from trialforge.lineage.artifacts.store import file_digest
from trialforge.lineage.retry import retry_outages
from trialforge.lineage.s3.mirror import Mirror
from trialforge.records import Failure, Measurement, Split


class RemoteEvaluator:
    """It has `Evaluator`'s methods. Ray gives out the GPUs, and an evaluation holds its slot until it is scored."""

    def __init__(
        self,
        cluster: Cluster,
        worker_config: WorkerConfig,
        mirror: Mirror,
        digests: Digests,
        cancel: threading.Event,
    ) -> None:
        """Has one worker prove its sandbox. All others must then use the same kind."""
        self._cluster, self._mirror, self._digests = cluster, mirror, digests
        self._bucket, self._errands = mirror.copy.bucket, f"{mirror.copy.prefix}/errands/"
        for left in retry_outages(partial(self._bucket.listing, self._errands), cancel.is_set):
            retry_outages(partial(self._bucket.delete, left.key), cancel.is_set)
        ready = cluster.ask(worker_config, None, cancel)
        self.sandbox, self.notices = ready.sandbox, ready.notices
        self._worker_config = replace(worker_config, sandbox=ready.sandbox)

    def measure(
        self,
        code: Path,
        *,
        seed: int,
        split: Split = "dev",
        gpus: tuple[str, ...] = (),
        cancel: threading.Event,
        proxy: bool = False,
        baseline: Path | None = None,
        starting: Callable[[], None] = lambda: None,
        trained: Callable[[], None] | None = None,
    ) -> Measurement:
        with self._sending(cancel) as send:
            remote_job = RemoteJob(
                "proxy" if proxy else "measure", send(code), seed, split, send(baseline) if baseline else None
            )
            starting()
            measurement = self._cluster.ask(self._worker_config, remote_job, cancel).measurement
        if (evidence := measurement.evidence) is None:
            return measurement
        if evidence.artifact:
            retry_outages(partial(self._mirror.adopt, evidence.artifact), cancel.is_set)
        # The worker checked its parcels. Digests of the task's own paths let local and remote runs be compared.
        task = self._worker_config.task_bundle.task
        paths = {stage: Jobs(task, 1, ()).data(stage, split) for stage in evidence.data}
        data = {stage: self._digests.of(path) for stage, path in paths.items() if path}
        evidence = evidence.model_copy(
            update={"data": data, "evaluator": evaluator_digest(task, self._digests)}
        )
        return measurement.model_copy(update={"evidence": evidence})

    def smoke(
        self,
        code: Path,
        *,
        seed: int,
        gpus: tuple[str, ...] = (),
        cancel: threading.Event,
        baseline: Path | None = None,
    ) -> Measurement:
        with self._sending(cancel) as send:
            remote_job = RemoteJob("smoke", send(code), seed, baseline=send(baseline) if baseline else None)
            return self._cluster.ask(self._worker_config, remote_job, cancel).measurement

    def check(self, code: Path, *, cancel: threading.Event) -> Failure | None:
        with self._sending(cancel) as send:
            return self._cluster.ask(
                self._worker_config, RemoteJob("check", send(code)), cancel
            ).measurement.failure

    @contextmanager
    def _sending(self, cancel: threading.Event) -> Iterator[Callable[[Path], CodeBundle]]:
        def send(code: Path) -> CodeBundle:
            with tempfile.NamedTemporaryFile(dir=self._mirror.copy.folder.scratch) as file:
                with tarfile.open(file.name, "w") as archive:
                    archive.add(code, "recipe")
                bundle = CodeBundle(
                    f"{self._errands}{secrets.token_hex(8)}.tar", file_digest(Path(file.name))
                )
                sent.callback(withdraw, bundle)
                retry_outages(partial(self._bucket.upload, bundle.key, Path(file.name)), cancel.is_set)
            return bundle

        def withdraw(bundle: CodeBundle) -> None:
            with suppress(HarnessFault, Cancelled):  # the next run sweeps what stays
                retry_outages(partial(self._bucket.delete, bundle.key), cancel.is_set)

        with ExitStack() as sent:
            yield send
