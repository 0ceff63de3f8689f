"""Measures a candidate: run, predict and score, each in a fresh sandbox."""

import errno
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from trialforge.config.task import Task
from trialforge.decide.early_stopping import StopRule
from trialforge.errors import Cancelled, DiskFull, HarnessFault
from trialforge.evaluators import failures, scores
from trialforge.evaluators.compile_cache import CompileCache, empty_cache
from trialforge.evaluators.data.digests import Digests, evaluator_digest, value_digest
from trialforge.evaluators.data.held_out import declared_paths
from trialforge.evaluators.data.stage_output import Refused, freeze, list_output
from trialforge.evaluators.probes import Probes
from trialforge.evaluators.progress.monitor import CurveListener, RunMonitor
from trialforge.evaluators.stages import (
    Jobs,
    StageRequest,
    code_size,
    copy_code,
    secret_values,
    without_secrets,
)
from trialforge.evaluators.watching.stage import StageWatch
from trialforge.files import remove_tree
from trialforge.lineage.artifacts.store import ArtifactStore, folder_digest
from trialforge.lineage.locks import alone
from trialforge.records import Evidence, Failure, FileUse, Measurement, Probe, Split
from trialforge.sandbox.protocol import Job, Outcome, Sandbox
from trialforge.text import redact

FULL_DISK_BYTES = 16 * 10**6
"""With less than this free, a stage that died is taken to have died of it."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class _Failed(Exception):
    """Skips the remaining stages."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@dataclass
class _Attempt:
    """What one evaluation has gathered so far."""

    request: StageRequest
    folder: Path
    cancel: threading.Event
    jobs: dict[str, Job] = field(default_factory=dict)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    feedback: str = ""
    part_count: int = 0
    parts: tuple[float, ...] = ()
    artifact: str | None = None
    failure: Failure | None = None
    cache: CompileCache | None = None
    watch: bool = False
    files: FileUse | None = None
    warming: bool = False
    warm_up_seconds: float = 0
    starting: Callable[[], None] = field(default=lambda: None)
    trained: Callable[[], None] | None = None
    monitor: RunMonitor | None = None
    """Follows the stage that trains."""


class Evaluator:
    """Safe to call from many threads. A candidate's failure is returned; a `HarnessFault` is raised.

    `held_out` adds to the paths that the task file names, for masking inside a stage's data.
    """

    def __init__(
        self,
        task: Task,
        sandbox: Sandbox,
        scratch: Path,
        digests: Digests,
        store: ArtifactStore,
        slots: int,
        held_out: tuple[Path, ...] = (),
    ) -> None:
        self._task = task
        self._sandbox = sandbox
        self._scratch = scratch.absolute()
        self._digests = digests
        self._store = store
        self._jobs = Jobs(task, slots, tuple(dict.fromkeys((*declared_paths(task), *held_out))))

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
        watch: bool = False,
        stop_rule: StopRule | None = None,
        listener: CurveListener | None = None,
    ) -> Measurement:
        """Score the code on one seed. With `proxy`, the task's proxy stage stands in for `run`.

        `baseline` is the code that warms the compile cache. `starting` waits for a slot once a stage is set up,
        and `trained` gives the slot back as soon as the rest can do without it. `watch` also records what the
        code looks for and misses, and the files that `predict` opens. Without a `stop_rule`, its curve
        ends a run only by diverging. `listener` gets its curves as they grow.
        """
        training = "proxy" if proxy else "run"
        with self._attempt(StageRequest(code, seed, split, gpus), cancel) as attempt:
            attempt.starting, attempt.trained = starting, None if self._task.stages.score.gpus else trained
            attempt.watch = watch
            self._warm(attempt, baseline)
            attempt.monitor = RunMonitor(self._task.progress, stop_rule, listener)
            attempt.metrics["run_seconds"] = self._run(attempt, training).seconds
            output = artifact = self._hand_over(attempt, training)
            if self._task.stages.predict:
                self._run(attempt, "predict", TRIAL_ARTIFACTS=artifact)
                output = self._hand_over(attempt, "predict")
            reading = self._score(attempt, training, output)
            attempt.metrics = reading.numbers | attempt.metrics
            attempt.feedback = reading.feedback
            attempt.part_count, attempt.parts = reading.part_count, reading.parts
            if not proxy:
                attempt.artifact = self._store.put(artifact)
        return self._measurement(attempt, scored=attempt.failure is None)

    def smoke(
        self,
        code: Path,
        *,
        seed: int,
        gpus: tuple[str, ...] = (),
        cancel: threading.Event,
        baseline: Path | None = None,
        predict: bool = False,
    ) -> Measurement:
        """Run the smoke stage, if the task has one. There is never a score.

        With `predict`, that stage follows where it can do without held-out inputs.
        """
        if self._task.stages.smoke is None:
            return Measurement()
        with self._attempt(StageRequest(code, seed, gpus=gpus), cancel) as attempt:
            self._warm(attempt, baseline)
            self._run(attempt, "smoke")
            if predict:
                passed = self._measurement(attempt, scored=False)
                return self._probes(attempt).with_predict(passed, attempt.jobs["smoke"].output)
        return self._measurement(attempt, scored=False)

    def probe(
        self,
        code: Path,
        command: str,
        *,
        seed: int,
        seconds: float,
        in_slot: bool,
        gpus: tuple[str, ...] = (),
        cancel: threading.Event,
    ) -> Probe:
        """Run any command with what the `run` stage has, on a copy of the code that is then thrown away."""
        with self._attempt(StageRequest(code, seed, gpus=gpus), cancel) as attempt:
            return self._probes(attempt).run(command, seconds, in_slot=in_slot)

    def _probes(self, attempt: _Attempt) -> Probes:
        return Probes(self._jobs, self._sandbox, attempt.request, attempt.folder, attempt.cancel)

    def check(self, code: Path, *, cancel: threading.Event) -> Failure | None:
        """Run the task's own check of the code, if it has one."""
        if self._task.rules.check is None:
            return None
        with self._attempt(StageRequest(code, seed=0), cancel) as attempt:
            copy_code(code, attempt.folder / "candidate")
            self._run(attempt, "check", TRIAL_CANDIDATE=attempt.folder / "candidate")
        return attempt.failure

    @contextmanager
    def _attempt(self, request: StageRequest, cancel: threading.Event) -> Iterator[_Attempt]:
        """A scratch folder for the block. A failure ends the block, and is left in the attempt."""
        try:
            self._scratch.mkdir(parents=True, exist_ok=True)
            attempt = _Attempt(request, Path(tempfile.mkdtemp(prefix="run-", dir=self._scratch)), cancel)
            try:
                yield attempt
            except _Failed as failed:
                attempt.failure = failed.failure
            except OSError as error:
                # `copytree` passes an error on as text alone.
                if attempt.outcomes and any(os.strerror(code) in str(error) for code in _NO_ROOM):
                    raise self._disk_full(attempt, "while its output was stored") from error
                raise
            finally:
                remove_tree(attempt.folder)
        except OSError as error:
            raise HarnessFault(f"The evaluator cannot work in {self._scratch}: {error}") from error

    def _warm(self, attempt: _Attempt, baseline: Path | None) -> None:
        """Run the baseline once without scoring it, so that its own scores are not the only ones to pay."""
        if baseline is None:
            return
        stages = self._task.stages.model_dump(mode="json", include={"run", "predict"})
        key = value_digest([folder_digest(baseline), self._sandbox.image, self._task.env, stages])
        attempt.cache = CompileCache(self._scratch.with_name("compile-cache") / key)
        if attempt.cache.folder.is_dir():
            return
        attempt.starting()  # before the lock, whose waiters may hold all the slots
        with alone(self._scratch.with_name("compile-cache.lock"), attempt.cancel.is_set):
            if attempt.cache.folder.is_dir():
                return
            cache = empty_cache(attempt.cache.folder.parent)
            with self._attempt(
                StageRequest(baseline, seed=0, gpus=attempt.request.gpus), attempt.cancel
            ) as warm_up:
                warm_up.cache, warm_up.warming = cache, True
                self._run(warm_up, "run")
                if self._task.stages.predict:
                    self._run(warm_up, "predict", TRIAL_ARTIFACTS=self._hand_over(warm_up, "run"))
            attempt.warm_up_seconds = sum(outcome.seconds for outcome in warm_up.outcomes.values())
            # Compiling may well overrun a limit that a warm run meets. Any other failure will show again.
            if all(outcome.succeeded or outcome.ending == "timeout" for outcome in warm_up.outcomes.values()):
                cache.folder.rename(attempt.cache.folder)

    def _run(self, attempt: _Attempt, stage: str, **handed: Path) -> Outcome:
        if attempt.cancel.is_set():
            raise Cancelled
        if stage == "proxy" and self._task.stages.proxy is None:
            raise HarnessFault("The task has no proxy stage to run.")
        if not attempt.outcomes and shutil.disk_usage(attempt.folder).free < FULL_DISK_BYTES:
            raise HarnessFault(f"The disk of {self._scratch} has filled up; free some space.")
        job = self._jobs.lay_out(stage, attempt.request, attempt.folder / stage, handed)
        job = attempt.jobs[stage] = self._taking_turns(attempt, stage, job)
        # What a candidate's `predict` opens could tell of the held-out inputs.
        watch = StageWatch(job) if stage == "run" or (stage == "predict" and attempt.watch) else None
        if watch and attempt.watch:
            job = watch.hooked(job)
        if attempt.cache and stage != "score":
            job = attempt.cache.lend(stage, job)
        if monitor := attempt.monitor if stage in ("run", "proxy") else None:
            job = monitor.attach(job)
        try:
            outcome = self._sandbox.run(job, attempt.cancel)
        except DiskFull as full:
            raise self._disk_full(attempt, f"during `{stage}`", stage, full) from full
        shown = attempt.outcomes[stage] = without_secrets(outcome, self._task)
        if watch and (use := watch.result(hooked=attempt.watch)):
            attempt.files = use.joined(attempt.files or use)
        if monitor and (failure := monitor.finish(stage, outcome)):
            raise _Failed(failure)
        if attempt.cache and attempt.warming:
            attempt.cache.take_back(stage, job)
        if stage == "score" and (rejection := scores.rejection(outcome)):
            raise _Failed(rejection)
        if outcome.succeeded:
            return outcome
        if outcome.ending == "exited" and shutil.disk_usage(attempt.folder).free < FULL_DISK_BYTES:
            raise self._disk_full(attempt, f"during `{stage}`")
        raise _Failed(failures.stage_failure(stage, shown, job.caps, attempt.request.code))

    def _disk_full(
        self, attempt: _Attempt, when: str, stage: str = "", seen: DiskFull | None = None
    ) -> DiskFull:
        """`seen` is what the sandbox knows of a `stage` that has no outcome."""
        seconds = {name: outcome.seconds for name, outcome in attempt.outcomes.items()}
        if seen:
            seconds[stage] = sum(seen.stage_seconds.values())
        outputs = (code_size(job.output) for job in attempt.jobs.values() if job.output.is_dir())
        written = max(seen.written if seen else 0, int(attempt.metrics.get("artifact_bytes", 0)), *outputs)
        return DiskFull(f"The disk of {self._scratch} filled up {when}; free some space.", written, seconds)

    def _taking_turns(self, attempt: _Attempt, stage: str, job: Job) -> Job:
        if attempt.trained and stage == "score":
            return replace(job, guest=True)
        if attempt.trained and (stage == "predict" or not self._task.stages.predict):
            job = replace(job, stopped=attempt.trained)
        return replace(job, starting=attempt.starting)

    def _hand_over(self, attempt: _Attempt, stage: str) -> Path:
        """Count what a stage left, and freeze it for the next."""
        job, limits = attempt.jobs[stage], self._task.limits
        try:
            listing = list_output(job.output)
        except Refused as refusal:
            raise _Failed(failures.refused_output(stage, refusal)) from None
        if stage != "predict":
            code = code_size(attempt.request.code) if limits.count_code else 0
            size = attempt.metrics["artifact_bytes"] = listing.size + code
            if size > limits.artifact_size:
                what = f"The artifact, with {code:,} bytes of code," if code else "The artifact"
                raise _Failed(failures.too_large(stage, what, size, limits.artifact_size))
        if listing.size > job.caps.disk:
            raise _Failed(failures.too_large(stage, f"What `{stage}` wrote", listing.size, job.caps.disk))
        frozen = attempt.folder / f"from-{stage}"
        freeze(listing, frozen)
        remove_tree(attempt.folder / stage)
        return frozen

    def _score(self, attempt: _Attempt, training: str, output: Path) -> scores.ScoreReport:
        if (pattern := self._task.stages.score.pattern) is not None:
            reading = scores.read_pattern(self._task, pattern, attempt.outcomes[training])
        else:
            reading = scores.read_report(self._task, self._run(attempt, "score", TRIAL_ARTIFACTS=output))
        if isinstance(reading, Failure):
            raise _Failed(reading)
        return reading

    def _measurement(self, attempt: _Attempt, *, scored: bool) -> Measurement:
        logs = {
            stage: failures.log_tail(scores.without_parts(outcome))
            for stage, outcome in attempt.outcomes.items()
        }
        held_out = [f"[{stage}]\n{logs.pop(stage)}" for stage in failures.SEES_HELD_OUT if logs.get(stage)]
        peaks = [outcome.peak_memory for stage, outcome in attempt.outcomes.items() if stage != "score"]
        seconds = {stage: outcome.seconds for stage, outcome in attempt.outcomes.items()}
        monitor, failure, secrets = attempt.monitor, attempt.failure, secret_values(self._task)
        if failure:
            failure = failure.model_copy(update={"feedback": redact(failure.feedback, secrets)})
        return Measurement(
            score=attempt.metrics[self._task.metric.name] if scored else None,
            failure=failure,
            metrics=attempt.metrics,
            feedback=redact(attempt.feedback, secrets),
            part_count=attempt.part_count,
            parts=attempt.parts,
            starved=failures.starved(attempt.outcomes, timed=self._task.timed),
            stage_seconds=seconds | ({"warm_up": attempt.warm_up_seconds} if attempt.warm_up_seconds else {}),
            peak_memory=max(filter(None, peaks), default=None),
            log_tail="\n".join(filter(None, logs.values())),
            held_out_log_tail="\n".join(held_out),
            evidence=self._evidence(attempt),
            files=attempt.files,
            curves=monitor.curves if monitor else (),
            stop=monitor.stop if monitor else None,
            whole_log=redact(monitor.log, secrets) if monitor else "",
        )

    def _evidence(self, attempt: _Attempt) -> Evidence:
        jobs = attempt.jobs
        data = {stage: job.inputs["TRIAL_DATA"] for stage, job in jobs.items() if "TRIAL_DATA" in job.inputs}
        try:
            return Evidence(
                sandbox=self._sandbox.name,
                image=self._sandbox.image,
                evaluator=evaluator_digest(self._task, self._digests),
                data={stage: self._digests.of(path) for stage, path in data.items()},
                limits={stage: asdict(job.caps) | {"gpus": len(job.gpus)} for stage, job in jobs.items()},
                artifact=attempt.artifact,
            )
        except OSError as error:
            raise HarnessFault(f"The evaluator cannot read the task's files: {error}") from error
