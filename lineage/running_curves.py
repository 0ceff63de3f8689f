"""The curves of runs that have not ended. They lie in the scratch folder, since the journal takes whole runs."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trialforge.files import write_whole
from trialforge.lineage.home import CampaignFolder
from trialforge.records import Curve, Purpose, Record, Split
from trialforge.text import redact

log = logging.getLogger(__name__)


class RunningCurves(Record):
    trial: int
    seed: int
    purpose: Purpose
    split: Split
    curves: tuple[Curve, ...] = ()


@contextmanager
def sharing_curves(
    folder: CampaignFolder, run: RunningCurves, secrets: Iterable[str]
) -> Iterator[Callable[[tuple[Curve, ...]], None]]:
    """Gives a function that takes the run's curves so far. They can be read until the block ends."""
    file = _place(folder) / f"{run.trial}-{run.purpose}-{run.seed}.json"
    lock, ended = threading.Lock(), threading.Event()

    def share(curves: tuple[Curve, ...]) -> None:
        shown = tuple(curve.model_copy(update={"name": redact(curve.name, secrets)}) for curve in curves)
        try:
            with lock:
                if not ended.is_set():
                    write_whole(file, run.model_copy(update={"curves": shown}).model_dump_json())
        except OSError as error:
            log.warning("Cannot write %s: %s. The curves will show when the run ends.", file, error.strerror)
            ended.set()

    try:
        yield share
    finally:
        with lock, suppress(OSError):
            ended.set()
            file.unlink()


def running_curves(folder: CampaignFolder) -> list[RunningCurves]:
    """Only for a campaign that is held, since a killed run leaves its files."""
    found = []
    for file in sorted(_place(folder).glob("[0-9]*.json")):
        with suppress(FileNotFoundError):  # its run has just ended
            found.append(RunningCurves.model_validate_json(file.read_bytes()))
    return found


def running_stamp(folder: CampaignFolder) -> int:
    """It changes whenever `running_curves` does."""
    try:
        return _place(folder).stat().st_mtime_ns
    except OSError:
        return 0


def _place(folder: CampaignFolder) -> Path:
    return folder.scratch / "curves"
