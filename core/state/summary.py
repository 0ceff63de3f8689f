"""Where a campaign stands, with the best seen kept apart from what is certified."""

from collections import Counter

from trialforge.records import Certificate, Direction, Record
from trialforge.state.fold import State


class Summary(Record):
    campaign: str
    task: str | None
    metric: str | None
    direction: Direction | None
    state: str
    """`running`, `interrupted`, or the name of its end."""
    reason: str | None
    self_reported: bool
    baseline: int | None
    head: int | None
    baseline_score: float | None
    head_score: float | None
    """The best seen, on the dev split. It is no claim."""
    noise: float | None
    certificate: Certificate | None
    """The latest one, if it is about the head."""
    proposals: int
    keeps: int
    pending: int
    failures: dict[str, int]
    """Trials, by label."""
    wall_seconds: float
    evaluator_seconds: float
    cost_usd: float | None
    """None when a call's price is unknown."""
    earlier_certificates: tuple[Certificate, ...] = ()
    """The last one against each earlier baseline."""


def summarize(state: State, *, held: bool) -> Summary:
    task, standing = state.task, state.standing(held=held)
    baseline, head = (state.baseline, state.head) if state.chain else (None, None)
    failures = Counter({label: len(numbers) for label, numbers in state.by_label.items() if numbers})
    earlier = {
        each.baseline: each for each in state.certificates if each.seeds and each.baseline != state.epoch
    }
    return Summary(
        campaign=state.name,
        task=task.name if task else None,
        metric=task.metric if task else None,
        direction=task.direction if task else None,
        state=standing,
        reason=state.ended.reason if state.ended and state.ended.end == standing else None,
        self_reported=bool(task and task.self_reported),
        baseline=baseline.number if baseline else None,
        head=head.number if head else None,
        baseline_score=baseline.score if baseline else None,
        head_score=head.score if head else None,
        noise=state.noise,
        certificate=state.certificate,
        proposals=state.spent.trials,
        keeps=len(state.live_keeps),
        pending=len(state.pending),
        failures=dict(failures.most_common()),
        wall_seconds=state.spent.time,
        evaluator_seconds=state.spent.evaluator_time,
        cost_usd=None if state.unpriced_calls or standing == "imported" else state.spent.cost,
        earlier_certificates=tuple(earlier.values()),
    )
