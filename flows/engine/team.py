"""Turns the task's `specialists` into the team of one run."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from trialforge.agents.advisers.lessons import Distiller
from trialforge.agents.advisers.reviewer import Reviewer
from trialforge.agents.protocol import Specialist
from trialforge.config.specialists import DEFAULT_MODEL_TEAM, CommandSpec, LlmSpec, SpecialistSpec, TunerSpec
from trialforge.config.task import Task
from trialforge.decide.controls import controlled_team
from trialforge.errors import BadInput
from trialforge.evaluators.legality.check import may_edit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    spec: SpecialistSpec
    specialist: Specialist
    distiller: Distiller | None = None
    reviewer: Reviewer | None = None
    """The advisers are shared by the whole team."""


def active_specialists(task: Task, model: str | None) -> list[SpecialistSpec]:
    """Those who can play, each `llm` with its model filled in."""
    listed = task.specialists or (*DEFAULT_MODEL_TEAM, TunerSpec(name="tuner", kind="tuner"))
    if model and not any(isinstance(spec, LlmSpec) for spec in listed):
        raise BadInput("--model is given, but the task has no `llm` specialist; add one, or drop --model")
    filled = [
        spec.model_copy(update={"model": spec.model or model}) if isinstance(spec, LlmSpec) else spec
        for spec in listed
    ]
    playing = [spec for spec in filled if not isinstance(spec, LlmSpec) or spec.model]
    if not playing:
        raise BadInput(
            "All the task's specialists are `llm` and no model is set; pass --model NAME, or add a tuner"
        )
    if len(playing) < len(listed):
        log.info("No model is set, so the llm specialists sit out; --model NAME brings them in.")
    if task.control in ("generic", "generalist") and all(isinstance(spec, TunerSpec) for spec in playing):
        raise BadInput(
            f"The control {task.control} changes nothing where only the tuner plays; pass --model NAME"
        )
    return controlled_team(playing, task.control)


def form_team(
    task: Task, specs: list[SpecialistSpec], baseline: Path, hidden: tuple[Path, ...]
) -> dict[str, Member]:
    """Each kind is imported only where it plays, since their libraries take seconds to load."""
    team, needs_cost = {}, task.budget.is_priced
    for spec in specs:
        editable = may_edit(task, spec.editable)  # refuses a malformed pattern now, not at midnight
        if isinstance(spec, LlmSpec):
            from trialforge.agents.llm.specialist import LlmSpecialist

            team[spec.name] = Member(spec, LlmSpecialist(spec, needs_cost=needs_cost))
        elif isinstance(spec, CommandSpec):
            from trialforge.agents.command.specialist import CommandSpecialist

            team[spec.name] = Member(spec, CommandSpecialist(spec, hidden, needs_cost=needs_cost))
        else:
            from trialforge.agents.tuner.specialist import Tuner, check_tuner

            try:
                check_tuner(spec, baseline, editable, task.parameters)
            except BadInput as error:
                if len(specs) == 1 or spec.ranges or spec.skip:
                    raise
                log.info("The tuner sits out. %s", error)
                continue
            team[spec.name] = Member(spec, Tuner(spec))
    return _advised(team, task, needs_cost=needs_cost) if team and (task.lessons or task.review) else team


def _advised(team: dict[str, Member], task: Task, *, needs_cost: bool) -> dict[str, Member]:
    """A tuner is not reviewed: its diff is its hypothesis, and it never repeats itself."""
    from trialforge.agents.advisers.base import Adviser

    distiller = reviewer = None
    if task.lessons and task.control != "no_lineage":
        distiller = Distiller(task.lessons, Adviser(task.lessons, task, needs_cost=needs_cost))
    tuners = {name for name, member in team.items() if isinstance(member.spec, TunerSpec)}
    if task.review and len(tuners) == len(team):
        log.info("Only the tuner plays, so `review` has nothing to read.")
    elif task.review:
        reviewer = Reviewer(task.review, Adviser(task.review, task, needs_cost=needs_cost))
    return {
        name: replace(member, distiller=distiller, reviewer=None if name in tuners else reviewer)
        for name, member in team.items()
    }
