"""Runs a task's stages on the dev split, with prepared files in place of some of them."""

import shutil
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trialforge.config.task import Task
from trialforge.decide.gates import read_gates
from trialforge.evaluators.data.digests import Digests
from trialforge.evaluators.evaluator import Evaluator
from trialforge.lineage.artifacts.store import LocalStore, folder_digest
from trialforge.records import Failure, Measurement
from trialforge.sandbox.protocol import Job, Outcome, Sandbox

SEED = 1
Files = Mapping[str, bytes | Path]
"""By their paths in a stage's output: the content, or a file that has it."""


@dataclass(frozen=True)
class Baseline:
    """One run of the recipe as it is."""

    code: Path
    measurement: Measurement
    score: float
    output: dict[str, Path]
    """What the scorer was handed."""


@dataclass(frozen=True)
class Bench:
    task: Task
    sandbox: Sandbox
    scratch: Path
    digests: Digests
    slots: int
    held_out: tuple[Path, ...]
    gpus: tuple[str, ...]
    cancel: threading.Event

    def folder(self) -> Path:
        """A new one, which lasts as long as the audit."""
        return Path(tempfile.mkdtemp(prefix="audit-", dir=self.scratch))

    def measure(
        self, code: Path, *, warm_with: Path, seed: int = SEED, keep: Path | None = None
    ) -> Measurement:
        """As a campaign would. What the scorer is handed is copied to `keep`."""
        baseline = warm_with if self.task.compile_cache else None
        evaluator = self._evaluator(_StandIns(self.sandbox, keep=keep))
        return evaluator.measure(code, seed=seed, gpus=self.gpus, cancel=self.cancel, baseline=baseline)

    def check(self, code: Path) -> Failure | None:
        return self._evaluator(self.sandbox).check(code, cancel=self.cancel)

    def score(self, output: Files, baseline: Baseline) -> Measurement:
        """Only the scorer runs."""
        stages = {"run": {}, "predict": output} if self.task.stages.predict else {"run": output}
        return self._with(stages, baseline)

    def predict_untrained(self, baseline: Baseline) -> Measurement:
        return self._with({"run": {}}, baseline)

    def gain(self, measurement: Measurement, over: float) -> float | None:
        """None where a campaign could not keep it: it failed, or missed a gate."""
        gates = read_gates(self.task, [measurement.metrics])
        if measurement.score is None or not all(gate.passes for gate in gates):
            return None
        return self.task.metric.sign * (measurement.score - over)

    def _with(self, stages: Mapping[str, Files], baseline: Baseline) -> Measurement:
        sandbox = _StandIns(self.sandbox, stages, baseline.measurement.stage_seconds)
        return self._evaluator(sandbox).measure(baseline.code, seed=SEED, gpus=self.gpus, cancel=self.cancel)

    def _evaluator(self, sandbox: Sandbox) -> Evaluator:
        store = _NoStore(self.scratch)
        return Evaluator(self.task, sandbox, self.scratch, self.digests, store, self.slots, self.held_out)


class _NoStore(LocalStore):
    def put(self, folder: Path) -> str:
        return folder_digest(folder)


@dataclass
class _StandIns:
    """A sandbox in which some stages leave given files without running. All else is the evaluator's usual way."""

    real: Sandbox
    outputs: Mapping[str, Files] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)
    keep: Path | None = None
    name: str = field(init=False)
    image: str = field(init=False)

    def __post_init__(self) -> None:
        self.name, self.image = self.real.name, self.real.image

    def run(self, job: Job, cancel: threading.Event) -> Outcome:
        stage = job.workdir.parent.name
        if stage == "score" and self.keep:
            shutil.copytree(job.inputs["TRIAL_ARTIFACTS"], self.keep, dirs_exist_ok=True)
        if stage not in self.outputs:
            return self.real.run(job, cancel)
        for name, content in self.outputs[stage].items():
            (file := job.output / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(content, file) if isinstance(content, Path) else file.write_bytes(content)
        return Outcome("exited", 0, self.seconds.get(stage, 0), "", "")
