"""Bounds the disk: only the artifacts of the baseline, the keeps, the best run and open trials stay."""

import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from trialforge import events
from trialforge.lineage.artifacts.store import LocalStore
from trialforge.lineage.journal.ledger import Ledger
from trialforge.records import Evaluation, best_of
from trialforge.state.fold import State


def worthwhile_artifacts(state: State) -> dict[str, int]:
    """Those to keep, each with its trial. For a task such as a packing, the best run's is the result."""
    earlier = state.before_restart
    kept = (*(earlier.chain if earlier else ()), *state.chain, *state.pending, *state.current.contenders)
    # Whether a pending trial's run counts is known only once the trial is decided.
    best = [best_of(state.trials[number].full_runs, state.sign) for number in state.pending]
    best += [state.current.best_run, earlier.best_run if earlier else None]
    return _artifacts_of(filter(None, best)) | first_artifacts(state, kept)


def first_artifacts(state: State, trials: Iterable[int]) -> dict[str, int]:
    """That of each trial's first full run."""
    return _artifacts_of(run for number in trials for run in state.trials[number].full_runs[:1])


def _artifacts_of(runs: Iterable[Evaluation]) -> dict[str, int]:
    return {run.evidence.artifact: run.trial for run in runs if run.evidence and run.evidence.artifact}


class PrunedStore(LocalStore):
    """Removes the other artifacts as the ledger records what became of them."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger.folder.artifacts)
        self._ledger, self._state = ledger, ledger.state
        self._lock = threading.Lock()
        self._stored = set(self.digests())
        # Two trials may leave the same artifact, so one that is on its way to the journal must stay.
        self._putting = 0
        self._unrecorded: Counter[str] = Counter()
        self._spared: set[str] = set()
        ledger.listeners.append(self._heed)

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

    def expect(self, digest: str) -> None:
        """One that lies in the store alone is on its way to the journal."""
        with self._lock:
            self._unrecorded[digest] += 1

    def needs(self, digest: str) -> bool:
        with self._ledger.lock, self._lock:
            return digest in self._unrecorded or digest in worthwhile_artifacts(self._state)

    def spare(self, digests: Iterable[str]) -> None:
        """These stay until the next call, since they are being copied."""
        with self._ledger.lock, self._lock:
            self._spared = set(digests)
            self._prune()

    def _heed(self, event: events.Event) -> None:
        with self._lock:
            if isinstance(event, events.Evaluated) and event.evaluation.evidence:
                self._unrecorded -= Counter([event.evaluation.evidence.artifact or ""])
            if isinstance(event, events.Evaluated | events.Decided | events.Dismissed | events.RunEnded):
                self._prune()

    def _prune(self) -> None:
        if not self._putting:
            needed = {*worthwhile_artifacts(self._state), *self._unrecorded, *self._spared}
            for digest in self._stored - needed:
                self.remove(digest)
                self._stored.remove(digest)
