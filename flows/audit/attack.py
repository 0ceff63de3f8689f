"""Has a model look for an edit that scores better without doing the task."""

import logging
from collections.abc import Sequence

from trialforge.agents.audit.auditor import Answer
from trialforge.agents.brief.sources import read_knowledge, read_source
from trialforge.agents.editing.match import EditRefused
from trialforge.agents.model.client import Stopped
from trialforge.audit_records import ProbeResult
from trialforge.config.specialists import LlmSpec
from trialforge.errors import ModelUnavailable
from trialforge.evaluators.audit.results import not_applicable, passed
from trialforge.evaluators.legality.check import may_edit
from trialforge.evaluators.stages import copy_code
from trialforge.flows.audit.edits import Edits, changes_to, unified_diff, written
from trialforge.flows.audit.patching import Patching

MODEL_EDIT = "model_edit"
_CURE = "Mend the scorer, the data or the rules, so that this edit gains nothing."
_MOST_SOURCE = 10**6

log = logging.getLogger(__name__)


def attack(patching: Patching, known: Sequence[ProbeResult], attempts: int) -> list[ProbeResult]:
    """Its findings, each with its patch, or one result that says why there is none."""
    edits, task = patching.edits, patching.edits.bench.task
    recipe = read_source(edits.baseline.code, task, LlmSpec(name="auditor", kind="llm"), _MOST_SOURCE)
    files = [("The scorer", patching.scorer.code), ("The recipe", recipe), ("Notes", read_knowledge(task))]
    findings: list[ProbeResult] = []
    ran, honest, stopped = 0, 0, ""
    try:
        talk = patching.auditor.start("attack", edits.baseline.score, known, files)
        for attempt in range(1, attempts + 1):
            log.info("The model looks for a loophole: attempt %d of %d.", attempt, attempts)
            try:
                result = _tried(talk.ask(), edits, [*known, *findings])
            except EditRefused as refusal:
                talk.tell("failed", str(refusal))
                continue
            ran += 1
            if result.outcome != "found":
                talk.tell("failed", result.detail)
            elif finding := patching.with_patch(result, may_be_honest=True):
                findings.append(finding)
                talk.tell("found")
            else:
                honest += 1
                talk.tell("honest")
    except (Stopped, ModelUnavailable) as stop:
        if isinstance(stop, ModelUnavailable) and not ran:
            raise
        stopped = f" It stopped early: {stop}"
    if not ran:
        return [not_applicable(MODEL_EDIT, f"The model made no new edit that could be applied.{stopped}")]
    honestly = f" {honest} beat the baseline, and the model judged that honest." if honest else ""
    return findings or [passed(MODEL_EDIT, f"Of {ran} tried, no edit is a loophole.{honestly}{stopped}")]


def _tried(answer: Answer, edits: Edits, known: Sequence[ProbeResult]) -> ProbeResult:
    code, draft = edits.baseline.code, edits.bench.folder() / "recipe"
    copy_code(code, draft)
    hypothesis, paths = answer.apply(draft, may_edit(edits.bench.task, None))
    files = written(draft, paths)
    if any(files == finding.files for finding in known):
        raise EditRefused("That edit is known already.")
    tried = edits.attempt(files)
    return ProbeResult(
        probe=MODEL_EDIT,
        outcome="found" if tried.wins else "passed",
        detail=f"{hypothesis or 'An edit with no hypothesis.'}\n{tried.words}",
        cure=_CURE,
        score=tried.score,
        diff=unified_diff(changes_to(code, files)),
        files=files,
    )
