"""The claim: head against baseline on fresh seeds, with an interval that holds however often one asks."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, stdev

from trialforge.config.task import Task
from trialforge.decide.gates import read_gates
from trialforge.records import Certificate, Evaluation, Verdict
from trialforge.stats.noise import CURES, varies
from trialforge.units import format_duration

FALSE_CLAIMS = 0.05
"""The most that the chance of ever saying `improved` falsely may be, over a campaign's life."""
_CLEARLY_LONGER = 1.25


def certificate_seeds(task: Task) -> int:
    if task.noise != 0:
        return task.seeds.certificate
    # A second score has to bear `noise: 0` out. On the dev split, the search has made one.
    return 2 if task.certificate_split == "test" else 1


def confidence_at(look: int) -> float:
    """Look k may err upward with chance 5% / (k (k + 1)). Over all looks these sum to 5%."""
    return 1 - 2 * FALSE_CLAIMS / (look * (look + 1))


def interval(
    task: Task, better: Sequence[float], worse: Sequence[float], confidence: float
) -> tuple[float, float | None, float | None]:
    """The gain of `better` over `worse`, and its two-sided interval where the scores can give one.

    The i-th scores of both share a seed. Student's t on their differences holds whatever the two variances
    and their correlation are, and owes nothing to a stated noise.
    """
    from scipy.special import ndtri, stdtrit

    gains = [task.metric.sign * (ours - theirs) for ours, theirs in zip(better, worse, strict=True)]
    gain, seeds, level = fmean(gains), len(gains), (1 + confidence) / 2
    if task.noise == 0 and not varies(better) and not varies(worse):
        return gain, gain, gain
    if seeds == 1 and task.noise:
        margin = float(ndtri(level)) * task.noise * math.sqrt(2)
    elif varies(better):
        margin = float(stdtrit(seeds - 1, level)) * _standard_error(gains, better, worse)
    else:
        return gain, None, None
    return gain, gain - margin, gain + margin


def _standard_error(gains: Sequence[float], better: Sequence[float], worse: Sequence[float]) -> float:
    spread = stdev(gains)
    if not varies(worse):
        # A seed fixed in its code makes `worse` a single draw, however often it is run.
        return spread * math.sqrt(1 + 1 / len(gains))
    step = min(high - low for low, high in pairwise(sorted(better)) if high > low)
    # Differences that tie, as those of a coarse metric can by chance, are known only to its step.
    return (step if spread < step * 1e-6 else spread) / math.sqrt(len(gains))


def certify(
    task: Task,
    *,
    head: int,
    baseline: int,
    look: int,
    head_runs: Sequence[Evaluation],
    baseline_runs: Sequence[Evaluation],
    searched: tuple[Sequence[float], Sequence[float]] = ((), ()),
) -> Certificate:
    """The i-th runs of both share a fresh seed. `look` counts the campaign's certificates from 1.

    `searched` holds the head's and the baseline's scores from the search.
    """
    ours, theirs = _scores(head_runs), _scores(baseline_runs)
    confidence = confidence_at(look)
    gain = low = high = None
    objections = [*_failures("head", head_runs), *_failures("baseline", baseline_runs)]
    if not objections and (not ours or len(ours) != len(theirs)):
        objections.append(f"The head has {len(ours)} runs and the baseline {len(theirs)}; certify again.")
    if not objections:
        gain, low, high = interval(task, ours, theirs, confidence)
        if task.noise == 0 and _belies_no_noise(task, (ours, theirs), searched):
            low = high = None
            objections.append(
                "The task states `noise: 0`, but its scores vary. Remove it, so that the noise is measured."
            )
        elif low is None:
            objections.append(_why_no_interval(ours, theirs))
        readings = read_gates(task, [run.metrics for run in head_runs])
        objections += [f"The head fails a gate: {reading}." for reading in readings if not reading.passes]

    verdict: Verdict = "not_shown"
    if not objections and low is not None and low > 0 and varies([fmean(ours), fmean(theirs)]):
        verdict = "self_reported" if task.self_reported else "improved"
    head_seconds, baseline_seconds = _run_seconds(head_runs), _run_seconds(baseline_runs)
    return Certificate(
        head=head,
        baseline=baseline,
        look=look,
        split=task.certificate_split,
        seeds=max(len(head_runs), len(baseline_runs)),
        verdict=verdict,
        gain=gain,
        low=low,
        high=high,
        confidence=1.0 if task.noise == 0 and low == high else confidence,
        baseline_score=fmean(theirs) if theirs else None,
        head_score=fmean(ours) if ours else None,
        baseline_seconds=baseline_seconds,
        head_seconds=head_seconds,
        notes=(*objections, *_caveats(task, len(ours)), *_compute(head_seconds, baseline_seconds)),
    )


def _belies_no_noise(task: Task, now: Sequence[Sequence[float]], searched: Sequence[Sequence[float]]) -> bool:
    if task.certificate_split == "test":
        return any(map(varies, (*now, *searched)))
    return any(varies([*fresh, *earlier]) for fresh, earlier in zip(now, searched, strict=True))


def _scores(runs: Sequence[Evaluation]) -> list[float]:
    return [run.score for run in runs if run.score is not None]


def _failures(side: str, runs: Sequence[Evaluation]) -> list[str]:
    # Labels alone: a failure's feedback could quote the sealed data.
    labels = [run.failure.label if run.failure else "no score" for run in runs if run.score is None]
    if not labels:
        return []
    return [f"{len(labels)} of the {side}'s {len(runs)} runs failed ({', '.join(sorted(set(labels)))})."]


def _why_no_interval(ours: Sequence[float], theirs: Sequence[float]) -> str:
    if len(ours) == 1:
        return "One seed cannot measure the noise. Raise `seeds.certificate`, or state `noise`."
    whose = "The head's scores" if varies(theirs) else "The scores"
    return f"{whose} never vary, so the gain may be the luck of a seed fixed in the code. {CURES}"


def _caveats(task: Task, seeds: int) -> list[str]:
    notes = []
    if task.self_reported:
        notes.append("The scores are self-reported: the candidate's own code printed them.")
    if task.certificate_split == "dev":
        notes.append("Measured on the dev split alone, which the search also used; no data is sealed.")
    if seeds == 1 and task.noise:
        notes.append(f"With one seed, the interval rests on the stated noise of {task.noise:g}.")
    return notes


def _run_seconds(runs: Sequence[Evaluation]) -> float | None:
    seconds = [run.metrics["run_seconds"] for run in runs if "run_seconds" in run.metrics]
    return fmean(seconds) if seconds else None


def _compute(head: float | None, baseline: float | None) -> list[str]:
    # Below a second, the difference is the jitter of starting a sandbox.
    if head is None or baseline is None or head <= max(_CLEARLY_LONGER * baseline, baseline + 1):
        return []
    return [
        f"The head takes longer to run, {format_duration(head)} against {format_duration(baseline)}: "
        "some of a gain may be bought with compute."
    ]
