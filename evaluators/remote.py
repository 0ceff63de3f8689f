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
from trialforge.evaluators.digests import Digests, evaluator_digest
from trialforge.evaluators.outpost import Bundle, Errand, Posting
from trialforge.evaluators.ray_cluster import Cluster
from trialforge.evaluators.stages import Jobs
from trialforge.lineage.artifacts import file_digest
from trialforge.lineage.mirror import Mirror
from trialforge.lineage.outages import riding_out
from trialforge.records import Failure, Measurement, Split


class RemoteEvaluator:
    """It has `Evaluator`'s methods. Ray gives out the GPUs, and an evaluation holds its slot until it is scored."""

    def __init__(
        self, cluster: Cluster, posting: Posting, mirror: Mirror, digests: Digests, cancel: threading.Event
    ) -> None:
        """Has one worker prove its sandbox. All others must then use the same kind."""
        self._cluster, self._mirror, self._digests = cluster, mirror, digests
        self._bucket, self._errands = mirror.copy.bucket, f"{mirror.copy.prefix}/errands/"
        for left in riding_out(partial(self._bucket.listing, self._errands), cancel.is_set):
            riding_out(partial(self._bucket.delete, left.key), cancel.is_set)
        ready = cluster.ask(posting, None, cancel)
        self.sandbox, self.notices = ready.sandbox, ready.notices
        self._posting = replace(posting, sandbox=ready.sandbox)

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
            errand = Errand(
                "proxy" if proxy else "measure", send(code), seed, split, send(baseline) if baseline else None
            )
            starting()
            measurement = self._cluster.ask(self._posting, errand, cancel).measurement
        if (evidence := measurement.evidence) is None:
            return measurement
        if evidence.artifact:
            riding_out(partial(self._mirror.adopt, evidence.artifact), cancel.is_set)
        # The worker checked its parcels. Digests of the task's own paths let local and remote runs be compared.
        task = self._posting.shipment.task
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
            errand = Errand("smoke", send(code), seed, baseline=send(baseline) if baseline else None)
            return self._cluster.ask(self._posting, errand, cancel).measurement

    def check(self, code: Path, *, cancel: threading.Event) -> Failure | None:
        with self._sending(cancel) as send:
            return self._cluster.ask(self._posting, Errand("check", send(code)), cancel).measurement.failure

    @contextmanager
    def _sending(self, cancel: threading.Event) -> Iterator[Callable[[Path], Bundle]]:
        def send(code: Path) -> Bundle:
            with tempfile.NamedTemporaryFile(dir=self._mirror.copy.folder.scratch) as file:
                with tarfile.open(file.name, "w") as archive:
                    archive.add(code, "recipe")
                bundle = Bundle(f"{self._errands}{secrets.token_hex(8)}.tar", file_digest(Path(file.name)))
                sent.callback(withdraw, bundle)
                riding_out(partial(self._bucket.upload, bundle.key, Path(file.name)), cancel.is_set)
            return bundle

        def withdraw(bundle: Bundle) -> None:
            with suppress(HarnessFault, Cancelled):  # the next run sweeps what stays
                riding_out(partial(self._bucket.delete, bundle.key), cancel.is_set)

        with ExitStack() as sent:
            yield send
