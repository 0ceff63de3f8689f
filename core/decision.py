"""What to do next with a trial: measure more, or end its contest. Pure, and bounded in its steps."""

import math
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from trialforge.experience import Experience
from trialforge.gates import Runs, read_gates
from trialforge.noise import CURES, varies
from trialforge.records import Evaluation, Failure, Trial
from trialforge.task import Task
from trialforge.timing import race

Action = Literal["run", "run_base", "proxy", "proxy_base", "win", "discard", "disqualify"]

MOST_GATE_RUNS = 5
MOST_BASE_FAILURES = 2
AUDITED_SHARE = 0.2
"""Of the candidates that the proxy rejects, the share that gets a full run anyway."""
_CLEARLY = 2 * math.sqrt(2)
"""Two standard errors of the difference between two runs, in units of the noise."""


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str
    failure: Failure | None = None


def baseline_runs(task: Task) -> int:
    return 1 if task.noise == 0 else task.seeds.baseline


def decide_baseline(trial: Trial, task: Task) -> Decision:
    done, wanted = len(trial.scores), baseline_runs(task)
    if done < wanted:
        return Decision("run", f"The baseline has {done} of its {wanted} runs.")
    for reading in read_gates(task, _numbers(trial)):
        if not reading.passes:
            return Decision("disqualify", f"{reading}.", reading.failure())
    return Decision("win", f"The baseline's {task.metric.name} is {_summary(trial.scores)}.")


def noise_warning(baseline: Trial, task: Task) -> str | None:
    scores = baseline.scores
    if task.noise == 0 or len(scores) < 2 or varies(scores):
        return None
    return (
        f"The baseline scored {scores[0]:.6g} on all {len(scores)} seeds. "
        f"Scores that never vary cannot earn a certificate. {CURES}"
    )


def head_estimate(head: Trial, task: Task, experience: Experience) -> float:
    """The head's score, corrected for the luck that promoted it."""
    return fmean(head.scores)


def decide(trial: Trial, base: Trial, task: Task, experience: Experience) -> Decision:
    """The next step for a pending, legal trial, none of whose evaluations has failed."""
    if not trial.scores:
        screened = task.stages.proxy is not None and trial.kind == "proposal"
        return _screen(trial, base, task, experience) if screened else Decision("run", "It has no score yet.")
    contest = _exact if task.noise == 0 else _timed if task.timed else _noisy
    decision = contest(trial, base, task, experience)

    repeatable = task.noise != 0 and len(trial.scores) < MOST_GATE_RUNS
    readings = read_gates(task, _numbers(trial), experience.metrics)
    for reading in readings:
        in_doubt = reading.close and decision.action != "discard" and (repeatable or decision.action != "win")
        if not reading.passes and not in_doubt:
            return Decision("disqualify", f"{reading}.", reading.failure())
    close = next((reading for reading in readings if reading.close), None)
    if close and repeatable and decision.action == "win":
        return Decision("run", f"A close call: {close}.")
    return decision


def _screen(trial: Trial, base: Trial, task: Task, experience: Experience) -> Decision:
    if not _proxies(trial):
        return Decision("proxy", "The short run comes first.")
    if not _proxies(base):
        return Decision("proxy_base", "The head has no short run to compare with.")
    ours, theirs = _scores(_proxies(trial)), _scores(_proxies(base))
    if not ours or not theirs:
        return Decision("run", "A short run failed, so the full run decides.")
    facts = f"its short run scored {fmean(ours):.6g} against the head's {fmean(theirs):.6g}"
    gain = task.metric.sign * (fmean(ours) - fmean(theirs))
    if gain >= -_CLEARLY * (experience.noise(task.noise) or 0):
        return Decision("run", f"Worth a full run: {facts}.")
    # Steps of the golden ratio spread evenly, and never fall in step with the specialists' turns.
    if trial.number * (math.sqrt(5) - 1) / 2 % 1 < AUDITED_SHARE:
        return Decision("run", f"Run in full to check the proxy: {facts}.")
    return Decision("discard", f"Not worth a full run: {facts}.")


def _exact(trial: Trial, base: Trial, task: Task, experience: Experience) -> Decision:
    ours, theirs = fmean(trial.scores), fmean(base.scores)
    gain = task.metric.sign * (ours - theirs)
    enough = (
        varies([ours, theirs]) and gain > 0 and (gain > task.min_gain or math.isclose(gain, task.min_gain))
    )
    return _explained("win" if enough else "discard", task, trial.scores, theirs)


def _timed(trial: Trial, base: Trial, task: Task, experience: Experience) -> Decision:
    sign, scores = task.metric.sign, trial.scores
    runs = [run for run in base.full_runs if run.rival == trial.number]
    beside = _scores(runs)
    if len(runs) - len(beside) >= MOST_BASE_FAILURES:
        return Decision("discard", "The head's runs beside it failed, so the two cannot be compared.")
    usual = median(beside or base.scores)
    # The head's earlier runs may turn a candidate away, but never promote one.
    if not runs and sign * (scores[0] - usual) < -_CLEARLY * (experience.noise(task.noise) or 0):
        return _explained("discard", task, scores, usual)
    action = race([sign * score for score in scores], [sign * score for score in beside], task.min_gain)
    return _explained(action, task, scores, usual)


def _noisy(trial: Trial, base: Trial, task: Task, experience: Experience) -> Decision:
    scores, theirs = trial.scores, fmean(base.scores)
    gain = task.metric.sign * (fmean(scores) - theirs) - task.min_gain
    error = (experience.noise(task.noise) or 0) * math.sqrt(1 / len(scores) + 1 / len(base.scores))
    action: Action = "discard"
    if gain > (2 if len(scores) < 3 else 1.25) * error:
        action = "win"
    elif gain > error / 2 and len(scores) < 3:
        action = "run"
    return _explained(action, task, scores, theirs)


def _explained(action: Action, task: Task, scores: list[float], theirs: float) -> Decision:
    gain = task.metric.sign * (fmean(scores) - theirs)
    if action == "win":
        verdict = "Better"
    elif action != "discard":
        verdict = "A close call"
    elif gain <= 0:
        verdict = "No better"
    elif gain < task.min_gain:
        verdict = f"Short of the least gain worth a keep, {task.min_gain:g}"
    else:
        verdict = "Too close to tell from noise"
    facts = f"{task.metric.name} {_summary(scores)} against the head's {theirs:.6g}"
    return Decision(action, f"{verdict}: {facts}.")


def _summary(scores: list[float]) -> str:
    return f"{fmean(scores):.6g}" + (f" over {len(scores)} runs" if len(scores) > 1 else "")


def _numbers(trial: Trial) -> Runs:
    return [run.metrics for run in trial.full_runs if run.score is not None]


def _proxies(trial: Trial) -> list[Evaluation]:
    return [run for run in trial.evaluations if run.purpose == "proxy"]


def _scores(runs: list[Evaluation]) -> list[float]:
    return [run.score for run in runs if run.score is not None]
