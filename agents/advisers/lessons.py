"""The model that distils the lineage into claims. core/state/lesson_check.py decides which of them become lessons."""

import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from trialforge.agents.brief.template_values import Facts, edit_view, goal_facts
from trialforge.agents.brief.templates import render
from trialforge.agents.brief.token_budget import Amounts, fit
from trialforge.agents.protocol import Account
from trialforge.config.advisers import Distilling
from trialforge.config.task import Task
from trialforge.lesson_records import Claim
from trialforge.records import Record
from trialforge.state.fold import State
from trialforge.state.lesson_check import WINDOW, outcome_of
from trialforge.text import one_line

if TYPE_CHECKING:  # the openai client takes seconds to load
    from trialforge.agents.advisers.base import Adviser

MOST_CLAIMS = 5
_LEAST: Amounts = {"goal": 100, "words": 60, "trials": 1, "diff": 100, "lessons": 0, "fallen": 0}
_ADDITIONS: list[Amounts] = [
    {"trials": 10, "diff": 200},
    {"lessons": 24, "words": 160, "goal": 400},
    {"trials": 30, "diff": 600, "fallen": 5},
    {"words": 400, "diff": 2000, "goal": 2000},
    {"trials": WINDOW},
]


class _Reply(Record):
    lessons: list[Claim]


@dataclass(frozen=True)
class Distiller:
    section: Distilling
    adviser: "Adviser"
    busy: threading.Lock = field(default_factory=threading.Lock)

    def distil(self, facts: Facts, account: Account) -> list[Claim]:
        """Raises `NoAdvice`."""

        def write(show: Amounts) -> str:
            return render("lessons_brief.md.jinja", self.adviser.task.prompts, show=show, **facts)

        return self.adviser.ask(lambda tokens: fit(write, tokens, _LEAST, _ADDITIONS), _claims, account)


def distilling_facts(state: State, task: Task) -> Facts:
    """Call it under the campaign's lock."""
    latest = ((trial, outcome_of(trial, state.trials)) for trial in reversed(state.trials[-WINDOW:]))
    return goal_facts(task) | {
        "most": MOST_CLAIMS,
        "trials": [
            edit_view(trial, state.epoch) | {"outcome": outcome} for trial, outcome in latest if outcome
        ],
        "standing": [*reversed(state.lessons.standing.values())],
        "fallen": [*reversed(state.lessons.fallen.values())],
    }


def _claims(reply: dict[str, Any]) -> list[Claim]:
    return [
        Claim(
            text=one_line(claim.text, 300),
            subject=one_line(claim.subject, 80),
            change=claim.change,
            outcome=one_line(claim.outcome, 40).lower(),
            trials=tuple(sorted({*claim.trials})),
        )
        for claim in _Reply.model_validate(reply).lessons[:MOST_CLAIMS]
    ]
