"""Runs a campaign's steps as Prefect tasks: each trial is a chain of propose, submit and evaluate."""

from collections.abc import Callable
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture

from trialforge.flows.workers import Started, Step

REMEMBERED_TRIALS = 5000


def _task(kind: str, description: str) -> Task[[str, Callable[[], None]], None]:
    def step(label: str, work: Callable[[], None]) -> None:
        work()

    step.__qualname__ = kind
    return Task(
        step,
        name=kind,
        description=description,
        task_run_name=f"{kind} {{label}}",
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=0,
    )


_TASKS = {
    "propose": _task("propose", "A specialist writes a hypothesis and an edit."),
    "submit": _task("submit", "The edit becomes a commit, and the legality checks read it."),
    "evaluate": _task("evaluate", "The code runs on one seed, each stage in a fresh sandbox."),
}


class AsPrefectTasks:
    """A `Launch` for use inside a flow."""

    def __init__(self) -> None:
        self._latest: dict[int, PrefectFuture[Any]] = {}

    def __call__(self, step: Step, work: Callable[[], None]) -> Started:
        before = self._latest.pop(step.trial, None)
        # The loop does the waiting. Naming the step before only draws the chain in the UI.
        chain = [before] if before and before.state.is_completed() else None
        future: PrefectFuture[None] = _TASKS[step.kind].submit(
            step.name, work, wait_for=chain, return_state=False
        )
        if step.kind != "evaluate":
            self._latest[step.trial] = future
        if len(self._latest) > REMEMBERED_TRIALS:
            del self._latest[next(iter(self._latest))]
        return future
