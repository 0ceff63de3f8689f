"""What a specialist is told before it proposes."""

from dataclasses import dataclass
from pathlib import Path

from trialforge.state import State
from trialforge.task import Task
from trialforge.team import SpecialistSpec


@dataclass(frozen=True)
class Brief:
    task: Task
    specialist: SpecialistSpec
    trial: int
    seed: int

    def render(self, tokens: int, source: Path | None = None) -> str:
        """The brief as text, in at most `tokens`, with the editable files under `source` if given."""
        raise NotImplementedError


def build_brief(
    state: State, task: Task, specialist: SpecialistSpec, trial: int, noise: float | None
) -> Brief:
    return Brief(task, specialist, trial, state.seed + trial)
