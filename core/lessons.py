"""What a campaign is told of those that its task's `learn_from` names."""

from trialforge.records import Direction, FailureLabel, Record


class Lesson(Record):
    """A keep, or the latest of the trials that failed in one way."""

    idea: str
    gain: float | None = None
    """As the search saw it."""
    label: FailureLabel | None = None
    outcome: str = ""
    count: int = 1


class Lessons(Record):
    campaign: str
    metric: str
    direction: Direction
    self_reported: bool
    proposals: int
    keeps: tuple[Lesson, ...]
    """The largest gain first."""
    failures: tuple[Lesson, ...]
    """The commonest first."""
