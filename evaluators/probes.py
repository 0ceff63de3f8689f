"""Commands that run for a specialist's information. Each is laid out as the `run` stage, so none has more."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path

from trialforge.evaluators.data.stage_output import Refused, freeze, list_output
from trialforge.evaluators.failures import log_tail
from trialforge.evaluators.stages import Jobs, StageRequest, without_secrets
from trialforge.records import Measurement, Probe
from trialforge.sandbox.protocol import Job, Outcome, Sandbox

OUTPUT_CHARACTERS = 10_000


@dataclass(frozen=True)
class Probes:
    jobs: Jobs
    sandbox: Sandbox
    request: StageRequest
    folder: Path
    cancel: threading.Event

    def run(self, command: str, seconds: float, *, in_slot: bool) -> Probe:
        """Outside a slot it runs beside the evaluations, so it gets one core at most and no GPU."""
        modest = {} if in_slot else {"gpus": 0, "cpus": min(self.jobs.task.stages.run.cpus or 1, 1)}
        job = self._job("probe", command=command, timeout=seconds, **modest)
        outcome = self._run(replace(job, guest=not in_slot))
        return Probe(
            command=command,
            in_slot=in_slot,
            ending=outcome.ending,
            exit_code=outcome.exit_code,
            seconds=outcome.seconds,
            peak_memory=outcome.peak_memory,
            log_tail=log_tail(outcome, OUTPUT_CHARACTERS),
        )

    def with_predict(self, smoke: Measurement, output: Path) -> Measurement:
        """Adds `predict` on what the smoke stage left. A smoke stage need not leave a whole artifact, so a
        failure here is only reported."""
        outcomes = self._predict(output)
        logs = [f"[{name}]\n{log}" for name, outcome in outcomes.items() if (log := log_tail(outcome))]
        failed = [
            f"{name} exited with status {outcome.exit_code}."
            if outcome.ending == "exited"
            else f"{name} was stopped at its {outcome.ending} limit."
            for name, outcome in outcomes.items()
            if not outcome.succeeded
        ]
        seconds = {name: outcome.seconds for name, outcome in outcomes.items()}
        return smoke.model_copy(
            update={
                "stage_seconds": smoke.stage_seconds | seconds,
                "log_tail": "\n".join(filter(None, [smoke.log_tail, *logs])),
                "feedback": " ".join(failed),
            }
        )

    def _predict(self, output: Path) -> dict[str, Outcome]:
        task, outcomes = self.jobs.task, dict[str, Outcome]()
        stage = task.stages.predict
        if stage is None or (stage.data and not task.sample_inputs):
            return outcomes
        if (artifact := self._frozen(output, "artifact")) is None:
            return outcomes
        inputs = {"TRIAL_ARTIFACTS": artifact}
        if task.sample_inputs:
            job = self._job("sample", command=task.sample_inputs)
            made = outcomes["sample_inputs"] = self._run(job)
            if not made.succeeded or (sample := self._frozen(job.output, "inputs")) is None:
                return outcomes
            inputs["TRIAL_DATA"] = sample
        limits = {name: getattr(stage, name) for name in ("command", "timeout", "memory", "cpus", "gpus")}
        job = replace(self._job("predict", **limits), inputs=inputs, hidden_in_inputs=())
        return outcomes | {"predict": self._run(job)}

    def _run(self, job: Job) -> Outcome:
        return without_secrets(self.sandbox.run(job, self.cancel), self.jobs.task)

    def _job(self, name: str, **changes: object) -> Job:
        task = self.jobs.task
        stages = task.stages.model_copy(update={"run": task.stages.run.model_copy(update=changes)})
        jobs = replace(self.jobs, task=task.model_copy(update={"stages": stages}))
        return jobs.lay_out("run", self.request, self.folder / name, {})

    def _frozen(self, output: Path, name: str) -> Path | None:
        try:
            listing = list_output(output)
        except Refused:
            return None
        if not 0 < listing.size <= self.jobs.task.stages.run.disk:
            return None
        freeze(listing, self.folder / name)
        return self.folder / name
