"""A campaign's state: its journal, folded."""

from trialforge.records import FailureLabel, Trial


class State:
    name: str
    seed: int
    trials: list[Trial]
    """Indexed by number."""
    pending: set[int]
    chain: list[int]
    """The current baseline, then each keep; the last is the head."""
    leaders: list[int]
    """The ten best scores since the current baseline, best first."""
    by_specialist: dict[str, list[int]]
    by_label: dict[FailureLabel, list[int]]
    notes: list[str]

    @property
    def baseline(self) -> Trial:
        return self.trials[self.chain[0]]

    @property
    def head(self) -> Trial:
        return self.trials[self.chain[-1]]
