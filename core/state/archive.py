"""What the search knows of its lines and its specialists. A trial costs the same however long the history.

A line starts where a trial on the head is not kept, in the niche of the surface that it edited, and its
descendants stay there. Where the task names numbers, those give each recipe its niche instead.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from trialforge.policy import Archive, Line
from trialforge.records import Trial
from trialforge.stats.bandit import Bandit

MOST_LINES = 32
MOST_GAINS = 16
TRUNK = "the head"
CLEAR = 2
"""Off the head nothing is repeated, so a gain counts as real from this many times the noise."""


class TrialOutcome(NamedTuple):
    """A decided trial. Scores are signed, so that higher is better."""

    trial: int
    score: float | None
    surface: str = ""
    cell: str | None = None
    """Its niche by the numbers that the task names."""
    left_from: int | None = None
    """Its parent, where that is not the head that it was judged against."""
    kept: bool = False


class Standings:
    def __init__(self) -> None:
        self.bandit = Bandit()
        self.head = Line(-1, 0, TRUNK)
        self.lines: dict[str, Line] = {}
        self.stalled = 0
        self._niches: dict[int, str] = {}
        """Of every trial that has led a line, since its children may be decided after it was overtaken."""

    def archive(self, head_score: float, noise: float | None) -> Archive:
        lines = sorted(self.lines.values(), key=lambda line: -line.score)
        return Archive(self.head._replace(score=head_score), tuple(lines), self.stalled, noise or 0)

    def learn(
        self,
        trial: Trial,
        trials: Sequence[Trial],
        sign: int,
        niches: Mapping[str, float],
        noise: float | None,
    ) -> None:
        """From a trial that has been decided."""
        kept = trial.status in ("baseline", "keep")
        # An ablation is no idea, and nobody is to blame for an abort.
        if not kept and (
            trial.kind == "ablation" or (trial.failure and trial.failure.label == "harness_abort")
        ):
            return
        origin = trial if trial.merged_from is None else trials[trial.merged_from]
        constants = trial.proposal.constants if trial.proposal else {}
        score = None if trial.score is None else sign * trial.score
        outcome = TrialOutcome(
            trial.number,
            score,
            next(iter(constants), trial.specialist or ""),
            cell([run.metrics for run in trial.full_runs if run.score is not None], niches),
            origin.parent if origin.parent != origin.base else None,
            kept,
        )
        if trial.kind == "proposal" and trial.parent is not None:
            before = trials[trial.parent].score
            before = trials[trial.base or 0].score if before is None else before  # it mends a failure
            gain = None if score is None or before is None else score - sign * before
            self.credit(outcome, gain)
            real = real_gain(outcome, gain, noise, won=trial.won)
            self.bandit.add(trial.specialist or "", real, len(trial.evaluations), trial.cost_usd)
        self.place(outcome)

    def credit(self, outcome: TrialOutcome, gain: float | None) -> None:
        """Tell a proposal's line how its descendant did."""
        self.stalled += gain is not None
        niche = self._line_of(outcome)
        if line := self.head if niche in (None, self.head.niche) else self.lines.get(niche or ""):
            line = line._replace(gains=(*line.gains[1 - MOST_GAINS :], gain))
            if line.niche == self.head.niche:
                self.head = line
            else:
                self.lines[line.niche] = line

    def place(self, outcome: TrialOutcome) -> None:
        """Make it the head, or the best of its niche, if it is."""
        if outcome.score is None and not outcome.kept:
            return
        own = self._line_of(outcome)
        ancestor = self.lines.get(own or "")
        gains = ancestor.gains if ancestor else ()
        if not outcome.kept:
            self._offer(
                Line(outcome.trial, outcome.score or 0, outcome.cell or own or outcome.surface, gains)
            )
            return
        former, self.stalled = self.head, 0
        self.head = Line(outcome.trial, outcome.score or 0, outcome.cell or TRUNK, gains or former.gains)
        self.lines.pop(outcome.cell or own or "", None)
        # A head that lost to another line still holds its own keeps, so it goes on as a line.
        if former.trial >= 0 and (niche := former.niche if outcome.cell else own):
            self._offer(former._replace(niche=niche))

    def _line_of(self, outcome: TrialOutcome) -> str | None:
        return None if outcome.left_from is None else self._niches.get(outcome.left_from)

    def _offer(self, line: Line) -> None:
        holder = self.lines.get(line.niche)
        if line.niche in (TRUNK, self.head.niche) or (holder and holder.score >= line.score):
            return
        self.lines[line.niche], self._niches[line.trial] = line, line.niche
        if len(self.lines) > MOST_LINES:
            del self.lines[min(self.lines.values(), key=lambda line: line.score).niche]


def real_gain(outcome: TrialOutcome, gain: float | None, noise: float | None, *, won: bool) -> float:
    if gain is None or gain <= 0:
        return 0
    return gain if won or (outcome.left_from is not None and gain > CLEAR * (noise or 0)) else 0


def cell(runs: Sequence[Mapping[str, float]], widths: Mapping[str, float]) -> str | None:
    """None where the task names no numbers."""
    parts = []
    for name, width in widths.items():
        values = [numbers[name] for numbers in runs if name in numbers]
        steps = fmean(values) / width if values else math.nan
        parts.append(
            f"{name} from {width * math.floor(steps):.12g}" if math.isfinite(steps) else f"no {name}"
        )
    return ", ".join(parts) or None
