"""The second opinion: a model reads a trial's drafts, picks one, and may object to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from trialforge.agents.brief.sources import read_source, within
from trialforge.agents.brief.template_values import Facts, edit_view, goal_facts
from trialforge.agents.brief.templates import render
from trialforge.agents.brief.token_budget import MOST_CHARACTERS_PER_TOKEN, Amounts, fit
from trialforge.agents.protocol import Account, NoAdvice
from trialforge.config.advisers import Reviewing
from trialforge.config.task import Task
from trialforge.records import Objection, Record, Review, Trial
from trialforge.state.fold import State
from trialforge.state.lesson_check import WINDOW, outcome_of
from trialforge.text import one_line

if TYPE_CHECKING:  # the openai client takes seconds to load
    from trialforge.agents.advisers.base import Adviser

_LEAST: Amounts = {"goal": 100, "words": 100, "diff": 100, "trials": 0, "old_diff": 0, "source": 0}


@dataclass(frozen=True)
class Offer:
    hypothesis: str
    diff: str


class _Reply(Record):
    objection: Objection | Literal["none"] | None
    reason: str = ""
    best: int | None = None
    repeats: int | None = None


@dataclass(frozen=True)
class Reviewer:
    section: Reviewing
    adviser: "Adviser"

    def review(self, offers: Sequence[Offer], tried: list[Facts], source: Path, account: Account) -> Review:
        """`source` holds the code that the diffs apply to. Without an opinion, the first draft runs."""
        task, about = (
            self.adviser.task,
            Review(model=self.section.model, verdict="skipped", drafts=len(offers)),
        )

        def brief(tokens: int) -> str:
            files = read_source(source, task, self.section.spec, tokens * MOST_CHARACTERS_PER_TOKEN)
            facts = goal_facts(task) | {"drafts": offers, "trials": tried}

            def write(show: Amounts) -> str:
                shown = within(files, show["source"])
                return render("review_brief.md.jinja", task.prompts, show=show, source=shown, **facts)

            return fit(write, tokens, _LEAST | {"names": 5}, _additions(tokens))

        try:
            return self.adviser.ask(brief, lambda reply: _review(reply, about, tried), account)
        except NoAdvice as silence:
            return about.model_copy(update={"reason": str(silence)})


def tried_before(state: State, task: Task, new: Trial) -> list[Facts]:
    """What ran under this baseline, newest first. Call it under the campaign's lock."""
    latest = state.trials[max(state.epoch, len(state.trials) - WINDOW) :]
    if new.parent != new.base or new.mate is not None:  # it may well bring in an edit from another line
        latest = [trial for trial in latest if (trial.parent, trial.mate) == (new.parent, new.mate)]
    return [
        edit_view(trial, state.epoch)
        for trial in reversed(latest)
        if task.control != "no_lineage" and outcome_of(trial, state.trials)
    ]


def _additions(tokens: int) -> list[Amounts]:
    most = tokens * MOST_CHARACTERS_PER_TOKEN
    return [
        {"diff": most, "words": 300},
        {"goal": 1000, "trials": 20},
        {"source": tokens, "words": 2000},
        {"old_diff": 300, "trials": 50},
        {"source": most},
        {"trials": WINDOW},
    ]


def _review(document: dict[str, Any], about: Review, tried: list[Facts]) -> Review:
    reply = _Reply.model_validate(document)
    chosen = 1 if about.drafts == 1 else reply.best
    if chosen is None or not 1 <= chosen <= about.drafts:
        raise ValueError(f"`best` must be a draft's number, from 1 to {about.drafts}")
    objection, reason = None if reply.objection == "none" else reply.objection, one_line(reply.reason, 600)
    if objection == "tried":
        if reply.repeats not in [trial["number"] for trial in tried]:
            raise ValueError("the objection `tried` needs `repeats`, the number of a trial that ran")
        reason = f"It repeats trial {reply.repeats}. {reason}".strip()
    verdict = "rejected" if objection else "approved"
    return about.model_copy(
        update={"verdict": verdict, "objection": objection, "reason": reason, "chosen": chosen}
    )
