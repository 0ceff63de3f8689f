"""The part of a campaign's state that holds its lessons. It outlasts a restart."""

from collections.abc import Iterable, Sequence

from trialforge.lesson_records import Lesson, Lessons
from trialforge.records import Trial
from trialforge.state.lesson_check import contradiction, outcome_of, weighed

MOST_LESSONS = 12
"""Of a campaign's own that stand at once."""

_Key = tuple[str | None, int]


class LessonBook:
    def __init__(self) -> None:
        self.standing: dict[_Key, Lesson] = {}
        """Oldest first. Only these may reach a brief."""
        self.fallen: dict[_Key, Lesson] = {}
        """The refused and the retired."""
        self.drawn = 0
        """How many the campaign's own distiller has offered."""
        self.unread = 0
        """Trials with an outcome since it last read the lineage."""

    def add(self, lessons: Sequence[Lesson]) -> None:
        self.drawn, self.unread = self.drawn + len(lessons), 0
        for lesson in lessons:
            (self.standing if lesson.status == "accepted" else self.fallen)[None, lesson.number] = lesson
        for key in [key for key in self.standing if key[0] is None][:-MOST_LESSONS]:
            self._retire(key, f"It made room: {MOST_LESSONS} newer lessons stand.")

    def inherit(self, teachers: Iterable[Lessons]) -> None:
        """Follow `learn_from`, but keep what this campaign's own trials have shown of each lesson."""
        offered = {(each.source, each.number): each for teacher in teachers for each in teacher.distilled}
        kept = {key: lesson for key, lesson in self.standing.items() if key[0] is None or key in offered}
        self.standing = {key: lesson for key, lesson in offered.items() if key not in self.fallen} | kept

    def weigh(self, trial: Trial, trials: Sequence[Trial]) -> None:
        """Take in a trial that was just decided."""
        self.unread += outcome_of(trial, trials) is not None
        for key in list(self.standing):
            self.standing[key] = weighed(self.standing[key], trial, trials)
            if reason := contradiction(self.standing[key]):
                self._retire(key, reason)

    def _retire(self, key: _Key, reason: str) -> None:
        self.fallen[key] = self.standing.pop(key).model_copy(update={"status": "retired", "reason": reason})
