"""What a campaign has learnt so far about its noise and its edits."""

from dataclasses import dataclass

from trialforge.noise import pooled
from trialforge.records import Trial


@dataclass(frozen=True)
class Experience:
    repeats: tuple[tuple[float, ...], ...] = ()
    metrics: tuple[tuple[dict[str, float], ...], ...] = ()

    def after(self, trial: Trial, base: Trial | None, sign: int) -> "Experience":
        scores = trial.scores
        if len(scores) < 2:
            return self
        metrics = tuple(run.metrics for run in trial.full_runs)
        return Experience((*self.repeats[-39:], tuple(scores)), (*self.metrics[-9:], metrics))

    def noise(self, stated: float | None) -> float | None:
        if stated is not None:
            return stated
        measured = pooled(self.repeats)
        return measured.deviation if measured else None
