"""The load that every tool gets, and the one way in which all are measured.

The model is scripted, so these figures are about the tools and say nothing of any model.
"""

import itertools
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.services.scripted_model import Request, Response, ScriptedModel, calls, says

SLOTS = 4
MODEL_SECONDS = WORK_SECONDS = 2
WARM_UP = 4 * SLOTS
"""Requests to the model before the steady state counts as reached."""
WINS_EVERY = 10
PLACES = 16
GOAL = "Raise the gain."
_LONGEST_RUN = 900

_PLACES = "".join(f"    # place {place:02d}\n    pass\n\n" for place in range(PLACES))
PROGRAM = f"""\
import time


def work():
    started = time.time()
    gain = 0
    # EVOLVE-BLOCK-START
{_PLACES}    # EVOLVE-BLOCK-END
    time.sleep({WORK_SECONDS})
    return {{"gain": gain, "started": started, "ended": time.time()}}
"""

Span = tuple[float, float]


def replacement(number: int, loss: float = 1) -> tuple[str, str]:
    """Old and new lines that fit any descendant of the program. One in ten is an improvement."""
    mark, wins = f"    # place {number % PLACES:02d}", number % WINS_EVERY == WINS_EVERY - 1
    change = f"+= {1 + number / 1000}" if wins else f"-= {loss * (1 + number)}"
    return mark, f"    gain {change}\n{mark}"


def edit(number: int) -> str:
    return "<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE".format(*replacement(number))


@dataclass(frozen=True)
class Cpu:
    """Seconds so far."""

    controller: float
    children: float
    server: float


@dataclass(frozen=True)
class Figures:
    busy: float
    most_at_once: int
    trials_per_minute: float
    controller_ms: float
    children_ms: float
    server_ms: float | None
    peak_memory: int


def busy_share(spans: Sequence[Span], window: Span) -> float:
    begin, end = window
    inside = sum(max(0, min(ended, end) - max(started, begin)) for started, ended in spans)
    return inside / (SLOTS * (end - begin))


def most_at_once(spans: Sequence[Span]) -> int:
    steps = sorted([(started, 1) for started, _ in spans] + [(ended, -1) for _, ended in spans])
    return max(itertools.accumulate(step for _, step in steps))


class Meter:
    """Serves the model, runs a tool, and reads the clocks at two of its requests: the steady state's ends."""

    def __init__(self, trials: int, reply: Callable[[str], str], *, first: int = 0, server: int = 0) -> None:
        """`reply` puts an edit into the tool's format, `first` numbers the edits, `server` is Prefect's pid."""
        self._ends = WARM_UP, trials - SLOTS
        self._reply, self._first, self._server = reply, first, server
        self._requests = itertools.count()
        self._readings: list[tuple[float, Cpu]] = []
        self._peak_memory = 0

    @contextmanager
    def serving(self) -> Iterator[str]:
        with ScriptedModel(self._answer) as model:
            yield model.url

    def _answer(self, request):
        arrived, number = time.time(), next(self._requests)
        if number in self._ends:
            self._readings.append((arrived, self._cpu()))
        answer = self._response(request, self._first + number)
        answer.delay = MODEL_SECONDS - (time.time() - arrived)
        answer.body["usage"] = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        return answer

    def _response(self, request: Request, number: int) -> Response:
        return says(self._reply(edit(number)))

    def _cpu(self) -> Cpu:
        family = 0.0
        for process in (self._tool, *self._tool.children(recursive=True)):
            with suppress(psutil.Error):
                family += sum(process.cpu_times()[:4])  # its own, and that of the children that it has reaped
        own = sum(self._tool.cpu_times()[:2])
        return Cpu(
            own, family - own, sum(psutil.Process(self._server).cpu_times()[:2]) if self._server else 0
        )

    def run(self, command: Sequence[object], folder: Path, env: dict[str, str]) -> None:
        log, deadline = folder / "log", time.monotonic() + _LONGEST_RUN
        with log.open("w") as output:
            self._tool = tool = psutil.Popen(
                list(map(str, command)),
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            while tool.poll() is None and time.monotonic() < deadline:
                self._peak_memory = max(self._peak_memory, _peak_memory(tool.pid))
                time.sleep(0.1)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(tool.pid, signal.SIGKILL)
        if tool.wait() or len(self._readings) < 2:
            raise SystemExit(f"A run failed or ended early. Its log ends:\n{log.read_text()[-3000:]}")

    def figures(self, spans: Sequence[Span]) -> Figures:
        """`spans` are the stamps that the evaluated program took itself."""
        (begin, before), (end, after) = self._readings
        trials = self._ends[1] - self._ends[0]
        return Figures(
            busy=busy_share(spans, (begin, end)),
            most_at_once=most_at_once([span for span in spans if span[1] > begin]),
            trials_per_minute=60 * trials / (end - begin),
            controller_ms=1000 * (after.controller - before.controller) / trials,
            children_ms=1000 * (after.children - before.children) / trials,
            server_ms=1000 * (after.server - before.server) / trials if self._server else None,
            peak_memory=self._peak_memory,
        )


class WaitingMeter(Meter):
    """Its model uses every try of an idea, and waits for the outcome of each but the last."""

    def _response(self, request: Request, number: int) -> Response:
        old, new = replacement(number, loss=1e-4)  # a revision holds the losses before it, and can still win
        submit = {
            "hypothesis": "Another term may raise the gain.",
            "wait": "Tries left: 1." not in request.last,
        }
        return calls(("edit", {"path": "program.py", "old": old, "new": new}), ("submit", submit))


def _peak_memory(pid: int) -> int:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(found[1])
    return 0
