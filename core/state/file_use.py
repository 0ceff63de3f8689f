"""Which of its files a trial's code uses. The baseline's record is whole; another trial's holds what differs."""

from trialforge.records import FileUse, Trial
from trialforge.state.fold import State


def recorded_use(trial: Trial) -> FileUse | None:
    return next((run.files for run in trial.evaluations if run.files), None)


def file_use(state: State, number: int | None = None) -> FileUse | None:
    """Of the baseline, unless a trial is given. None where the baseline was not watched."""
    usual = recorded_use(state.trials[state.epoch]) if state.trials else None
    own = None if number is None else recorded_use(state.trials[number])
    return usual.joined(own) if usual and own else usual


def beyond_baseline(use: FileUse, usual: FileUse | None) -> FileUse | None:
    if usual is None:
        return None
    opened = set(use.opened) - set(usual.opened)
    unopened = set(use.unopened) - {*usual.opened, *usual.unopened}
    return (
        FileUse(opened=tuple(sorted(opened)), unopened=tuple(sorted(unopened)))
        if opened or unopened
        else None
    )
