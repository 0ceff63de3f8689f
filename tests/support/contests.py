"""Plays contests through `decide`, as the campaign loop does, with scores from a function."""

from datetime import UTC, datetime
from itertools import count
from random import Random

from trialforge.config.task import Task
from trialforge.decide.next_step import decide, decide_baseline
from trialforge.records import Evaluation, Failure, Trial
from trialforge.stats.estimates import Experience

NOW = datetime(2026, 1, 1, tzinfo=UTC)
MOST_STEPS = 25


def a_task(direction="maximize", metric="score", stages=None, **keys):
    stages = {"run": {"command": "true"}, "score": {"command": "true"}} | (stages or {})
    metric = {"name": metric, "direction": direction}
    return Task.model_validate(
        {"name": "t", "goal": "g", "recipe": ".", "metric": metric, "stages": stages} | keys
    )


def a_run(result, purpose="search", rival=None):
    """`result` is a score, a dict of numbers with the score among them, or None for a crash."""
    numbers = result if isinstance(result, dict) else {} if result is None else {"score": result}
    return Evaluation(
        score=numbers.get("score"),
        metrics=numbers,
        failure=None if numbers else Failure(label="crash", feedback="It crashed on row 7."),
        trial=0,
        commit="c",
        purpose=purpose,
        rival=rival,
        seed=0,
        split="dev",
        started_at=NOW,
        finished_at=NOW,
    )


def a_trial(number=0, results=(), kind="proposal"):
    return Trial(number=number, kind=kind, started_at=NOW, evaluations=tuple(map(a_run, results)))


def with_run(trial, run):
    return trial.model_copy(update={"evaluations": (*trial.evaluations, run)})


def noisy(level, seed, deviation=1):
    random = Random(seed)
    return lambda: random.gauss(level, deviation)


def in_turn(*results):
    """These results, and then the last one for ever."""
    turns = count()
    return lambda: results[min(next(turns), len(results) - 1)]


class Campaign:
    """A recipe is a function that returns the result of one more run."""

    def __init__(self, task, recipe, proxy=None):
        self.task, self.recipe, self.proxy, self.trials = task, recipe, proxy, 0
        self.head = a_trial(kind="baseline")
        while decide_baseline(self.head, task).action == "run":
            self.head = with_run(self.head, a_run(recipe()))
        self.experience = Experience().after(self.head, None, task.metric.sign, task.noise)

    def contest(self, recipe, kind="proposal", proxy=None):
        """The actions that one candidate gets, to the end of its contest."""
        self.trials += 1
        trial, actions = a_trial(self.trials, kind=kind), []
        for _ in range(MOST_STEPS):
            self.decision = decide(trial, self.head, self.task, self.experience)
            actions.append(action := self.decision.action)
            if action == "run":
                trial = with_run(trial, a_run(recipe()))
            elif action == "proxy":
                trial = with_run(trial, a_run(proxy(), "proxy"))
            elif action == "run_base":
                self.head = with_run(self.head, a_run(self.recipe(), "repeat", trial.number))
            elif action == "proxy_base":
                self.head = with_run(self.head, a_run(self.proxy(), "proxy"))
            else:
                break
        else:
            raise AssertionError(f"the contest did not end: {actions}")
        trial = trial.model_copy(update={"won": action == "win", "failure": self.decision.failure})
        self.experience = self.experience.after(trial, self.head, self.task.metric.sign, self.task.noise)
        if trial.won:
            self.head, self.recipe, self.proxy = trial, recipe, proxy
        return actions
