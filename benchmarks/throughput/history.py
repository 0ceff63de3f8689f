"""What a long history costs: a trial at 100 and at 10,000 trials, and opening at 1,000 and at 10,000."""

import subprocess
import time

from benchmarks.throughput.history_synthetic import lengthen
from benchmarks.throughput.load import Figures
from benchmarks.throughput.ours import Subject

SHORT, MIDDLE, LONG = 100, 1_000, 10_000
_OPENINGS = 3


def measure_history(subject: Subject, trials: int) -> tuple[dict[int, Figures], dict[int, float]]:
    """The figures under load, and the seconds to open, by the length of the history."""
    subprocess.run(subject.command(0), env=subject.env(), check=True, capture_output=True)  # the baseline
    loaded, opening = {}, {}
    for length in (SHORT, MIDDLE, LONG):
        lengthen(subject.campaign, length)
        if length != SHORT:
            opening[length] = min(_seconds_to_open(subject) for _ in range(_OPENINGS))
        if length != MIDDLE:
            # A long history is published rarely and at a high price, so its run is longer, to catch a fair share.
            loaded[length] = subject.measure(2 * trials if length == LONG else trials, first=length)
    return loaded, opening


def _seconds_to_open(subject: Subject) -> float:
    """From the command's launch to its first line in the journal, which says that the run has started."""
    journal = subject.campaign.journal
    size, launched = journal.stat().st_size, time.monotonic()
    with subprocess.Popen(
        subject.command(0), env=subject.env(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as command:
        while journal.stat().st_size == size:
            if command.poll() is not None:
                raise SystemExit(f"The campaign did not open:\n{command.stderr.read()}")
            time.sleep(0.01)
        seconds = time.monotonic() - launched
        command.kill()
    return seconds
