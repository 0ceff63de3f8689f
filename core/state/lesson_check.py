"""Holds a model's claim against the lineage: what its trials changed, and how they ended."""

import math
import re
from collections.abc import Iterable, Sequence

from trialforge.lesson_records import Claim, Lesson
from trialforge.records import Trial

WINDOW = 200
"""A new claim must also agree with this many of the latest trials, cited or not."""
AGAINST_IN_A_ROW = 2
_SCORED = ("better", "no_better")
_SAYS_NOTHING = ("harness_abort", "review_rejected", "no_edit", "duplicate")
_NUMBER = r"-?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PRODUCT = re.compile(rf"(?<![\w.]){_NUMBER}(?:\s*\*\*?\s*{_NUMBER})*")
_NAMED_TRIALS = re.compile(r"\btrials?\s*#?((?:\d{1,12}(?:[\s,#&/-]|and|or)*)+)", re.IGNORECASE)


def outcome_of(trial: Trial, trials: Sequence[Trial]) -> str | None:
    """`better`, `no_better` or a failure label. None where the trial shows nothing about its own edit."""
    if trial.kind != "proposal" or trial.status == "pending":
        return None
    if trial.failure:
        return None if trial.failure.label in _SAYS_NOTHING else trial.failure.label
    if trial.score is None:
        return None
    won = trial.won or trial.status == "keep"
    if trial.parent != trial.base:
        # It was judged against the head. A win counts if it beat its parent too, and a loss if it closed no gap.
        parent, base = trials[trial.parent or 0].score, trials[trial.base or 0].score
        if parent is None or base is None:
            return None
        nearer = abs(trial.score - base) < abs(parent - base)
        overtook = (trial.score - parent) * (trial.score - base) > 0
        if (won and not overtook) or (nearer and not won):
            return None
    return "better" if won else "no_better"


def makes_change(diff: str, claim: Claim) -> bool:
    """Whether a diff does to the subject what the claim is about."""
    if claim.subject not in diff:
        return False
    subject = re.compile(rf"(?<!\w(?=\w)){re.escape(claim.subject)}(?!(?<=\w)\w)")
    old, new = (
        [line[found.end() :] for line in _lines(diff, sign) for found in subject.finditer(line)]
        for sign in "-+"
    )
    if claim.change == "edit":
        return bool(old or new)
    if claim.change in ("add", "remove"):
        return len(new) > len(old) if claim.change == "add" else len(new) < len(old)
    pairs = zip(_values(old), _values(new), strict=False)
    return {"raise" if after > before else "lower" for before, after in pairs if after != before} == {
        claim.change
    }


def changed_lines(diff: str) -> list[str]:
    return [line for line in diff.splitlines() if line[:1] in ("+", "-") and line[:4] not in ("+++ ", "--- ")]


def _lines(diff: str, sign: str) -> list[str]:
    return [line[1:] for line in changed_lines(diff) if line[0] == sign]


def _values(rests: Iterable[str]) -> list[float]:
    """The first number on the rest of each line, which may be a product such as 8 * 2**10."""
    found = filter(None, (_PRODUCT.search(rest) for rest in rests))
    return [math.prod(map(_power, re.split(r"(?<!\*)\*(?!\*)", each[0]))) for each in found]


def _power(text: str) -> float:
    *bases, value = (float(part.replace("_", "")) for part in re.findall(_NUMBER, text))
    try:
        for base in reversed(bases):
            value = math.pow(base, value)
    except (OverflowError, ValueError):
        return math.inf
    return value


def check_claim(claim: Claim, number: int, trials: Sequence[Trial], standing: Iterable[Lesson]) -> Lesson:
    """The lesson, accepted or refused."""
    lesson = Lesson(**dict(claim), number=number, status="accepted")
    reason = _bad_citation(claim, trials) or _known(claim, standing)
    if not reason:
        for other in sorted({*claim.trials, *range(max(0, len(trials) - WINDOW), len(trials))}):
            lesson = weighed(lesson, trials[other], trials)
        reason = contradiction(lesson)
    return lesson.model_copy(update={"status": "refused", "reason": reason}) if reason else lesson


def _bad_citation(claim: Claim, trials: Sequence[Trial]) -> str | None:
    if not (claim.trials and claim.subject and claim.text):
        return "It needs a text, a subject and at least one trial."
    for number in claim.trials:
        if not 0 <= number < len(trials):
            return f"Trial {number} does not exist."
        outcome = outcome_of(trials[number], trials)
        if outcome is None:
            return f"Trial {number} has no outcome that a lesson can cite."
        if outcome != claim.outcome:
            return f"The outcome of trial {number} is {outcome}, not {claim.outcome}."
        if not makes_change(trials[number].diff, claim):
            return f"Trial {number} does not {claim.change} {claim.subject}."
    named = {int(each) for run in _NAMED_TRIALS.findall(claim.text) for each in re.findall(r"\d+", run)}
    if uncited := named - {*claim.trials}:
        return f"Its text names trial {min(uncited)}, which it does not cite."
    return None


def _known(claim: Claim, standing: Iterable[Lesson]) -> str | None:
    for other in standing:
        if (other.subject, other.change, other.outcome) == (claim.subject, claim.change, claim.outcome):
            return f"It repeats lesson {other.number}{f' of {other.source}' if other.source else ''}."
    return None


def weighed(lesson: Lesson, trial: Trial, trials: Sequence[Trial]) -> Lesson:
    """With one more trial counted for or against it, if that trial bears on it."""
    outcome = outcome_of(trial, trials)
    if outcome is None or not makes_change(trial.diff, lesson):
        return lesson
    if outcome == lesson.outcome:
        return lesson.model_copy(update={"agreeing": lesson.agreeing + 1, "against_in_a_row": ()})
    if outcome not in _SCORED and lesson.outcome != "better":
        return lesson  # one more way to fail does not speak against a warning
    against = (*lesson.against_in_a_row, trial.number)
    return lesson.model_copy(update={"contradicting": lesson.contradicting + 1, "against_in_a_row": against})


def contradiction(lesson: Lesson) -> str | None:
    """Why it does not stand: the latest trials speak against it, or as many as speak for it."""
    latest = lesson.against_in_a_row[-AGAINST_IN_A_ROW:]
    if len(latest) < AGAINST_IN_A_ROW and lesson.contradicting < lesson.agreeing:
        return None
    last = f", lately by trial {' and '.join(map(str, latest))}" if latest else ""
    return f"It is contradicted{last}: {lesson.agreeing} for it, {lesson.contradicting} against."
