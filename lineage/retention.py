"""Bounds the disk: only the artifacts of the baseline, the keeps and undecided trials stay."""

import threading
from collections import Counter
from pathlib import Path

from trialforge import events
from trialforge.lineage.artifacts import LocalStore
from trialforge.lineage.ledger import Ledger
from trialforge.state import State


def worthwhile_artifacts(state: State) -> dict[str, int]:
    """One for each such trial, that of its first full run, with the trial's number."""
    earlier = state.before_restart.chain if state.before_restart else ()
    firsts = [
        run
        for number in (*earlier, *state.chain, *state.pending)
        for run in state.trials[number].full_runs[:1]
    ]
    return {run.evidence.artifact: run.trial for run in firsts if run.evidence and run.evidence.artifact}


class PrunedStore(LocalStore):
    """Removes the other artifacts as the ledger records what became of them."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger.folder.artifacts)
        self._state = ledger.state
        self._lock = threading.Lock()
        self._stored = set(self.digests())
        # Two trials may leave the same artifact, so one that is on its way to the journal must stay.
        self._putting = 0
        self._unrecorded: Counter[str] = Counter()
        ledger.listeners.append(self._prune)

    def put(self, folder: Path) -> str:
        with self._lock:
            self._putting += 1
        try:
            digest = super().put(folder)
            with self._lock:
                self._stored.add(digest)
                self._unrecorded[digest] += 1
            return digest
        finally:
            with self._lock:
                self._putting -= 1

    def _prune(self, event: events.Event) -> None:
        with self._lock:
            if isinstance(event, events.Evaluated) and event.evaluation.evidence:
                self._unrecorded -= Counter([event.evaluation.evidence.artifact or ""])
            if not self._putting and isinstance(event, events.Evaluated | events.Decided | events.RunEnded):
                for digest in (
                    self._stored - worthwhile_artifacts(self._state).keys() - self._unrecorded.keys()
                ):
                    self.remove(digest)
                    self._stored.remove(digest)
