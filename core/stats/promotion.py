"""The promotion rule for a noisy metric: run again while a run is worth more than a new candidate.

Scores are signed, so that higher is better. Worth is in units of the noise's deviation.
"""

import math
from statistics import fmean
from typing import Literal

from trialforge.stats.effect_prior import EFFECTS, Estimate, chance_to_win
from trialforge.stats.estimates import RUNS_TO_SHOW_CALM, Contest, Experience, Judgement
from trialforge.stats.noise import varies, without_outliers

Step = Literal["run", "run_base", "win", "discard"]

MOST_RUNS = 6
MOST_BASE_RUNS = 3
"""For the sake of one candidate."""
UNREAL_KEEP_COST = 1.0
"""What a keep that is not real costs beside its harm: it clutters the recipe and misleads the specialists."""
_ENOUGH_REPEATS = 8
"""Until the noise has this many degrees of freedom, every candidate that is ahead runs twice."""
_CONTESTS_BEFORE_REPEAT = 8
"""Noise that is overrated asks for no repeats, so without this nothing would correct it."""
_HEAD_RUN_BONUS = 1.5
"""A run of the head also serves the candidates to come."""
_RIVALS_BEFORE_RECHECK = 15
_TIES_BEFORE_RECHECK = 3
_LIFT_BEFORE_RECHECK = 0.9
_MOST_HEAD_RUNS = 12
_YIELDS = [0.6 * min(effect, 4) * chance_to_win(effect) for effect in EFFECTS]
"""What a new candidate with each effect brings in per evaluation. The cap keeps a few early leaps
from making every repeat look wasteful."""


def next_step(
    contest: Contest, experience: Experience, stated: float | None, min_gain: float, base_runs: int
) -> Step:
    """`base_runs` counts the base's runs that this candidate has asked for, failed ones too."""
    known = experience.with_repeats(contest)
    judgement = known.judge(contest, stated)
    runs, mean = len(contest.scores), fmean(contest.scores)
    if judgement is None:
        # Nothing has varied yet. A second run shows whether this candidate is the first that does.
        ahead = beats(mean, fmean(contest.base_scores), min_gain)
        return "discard" if not ahead else "run" if runs < 2 else "win"

    deviation, head, found = judgement
    may_run_base = base_runs < MOST_BASE_RUNS
    noise_in_doubt = stated is None and _noise_is_in_doubt(contest, judgement, experience)
    if may_run_base and (noise_in_doubt or _head_is_in_doubt(contest, judgement)):
        return "run_base"

    worth = found.gain - min_gain / deviation - UNREAL_KEEP_COST * (1 - found.real)
    of_run = _value_of_a_run(found.candidate, worth) if runs < MOST_RUNS else 0
    of_base_run = _HEAD_RUN_BONUS * _value_of_a_run(found.head, worth) if may_run_base else 0
    of_new_candidate = 0.01 + sum(share * gain for share, gain in zip(known.shares, _YIELDS, strict=True))
    if max(of_run, of_base_run) > of_new_candidate:
        return "run" if of_run >= of_base_run else "run_base"
    stale = stated is None and known.unrepeated >= _CONTESTS_BEFORE_REPEAT
    if runs == 1 and mean > head.mean and (stale or known.freedom(stated) < _ENOUGH_REPEATS):
        return "run"
    if worth <= 0:
        return "discard"
    # The head's level leans on the model; a keep must also show in the runs themselves.
    if beats(mean, fmean(without_outliers(contest.base_scores, deviation)), min_gain):
        return "win"
    return "run_base" if may_run_base else "discard"


def beats(score: float, other: float, min_gain: float) -> bool:
    """Strictly better, by at least `min_gain`, whatever floats round to."""
    gain = score - other
    return gain > 0 and varies([score, other]) and (gain > min_gain or math.isclose(gain, min_gain))


def _head_is_in_doubt(contest: Contest, judgement: Judgement) -> bool:
    """One freak run must not make a head unbeatable, nor one that diverged make it a pushover."""
    scores = contest.base_scores
    # When its rivals keep scoring above it, only its own runs can tell an unlucky head from better rivals.
    lift = (judgement.head.mean - fmean(scores)) * math.sqrt(len(scores)) / judgement.deviation
    if lift > _LIFT_BEFORE_RECHECK and len(scores) < min(judgement.head.rivals / 2, _MOST_HEAD_RUNS):
        return True
    if len(scores) == 1:
        return judgement.head.rivals >= _RIVALS_BEFORE_RECHECK
    return len(scores) == 2 and len(without_outliers(scores, judgement.deviation)) == 1


def _noise_is_in_doubt(contest: Contest, judgement: Judgement, experience: Experience) -> bool:
    """Noise that is overrated hides every gain, and then no close call comes to correct it."""
    scores = contest.base_scores
    if judgement.head.ties < _TIES_BEFORE_RECHECK or len(scores) >= RUNS_TO_SHOW_CALM:
        return False
    return len(scores) == 1 or experience.calm(scores)


def _value_of_a_run(side: Estimate, worth: float) -> float:
    """What one more run of this side is expected to add, by reversing the choice: the knowledge gradient."""
    swing = abs(side.with_gain + UNREAL_KEEP_COST * side.with_real) / math.sqrt(side.variance + 1)
    if not swing:
        return 0
    z = abs(worth) / swing
    return swing * (math.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * math.erfc(z / math.sqrt(2)) / 2)
