"""The places where evaluations run, each with GPUs of its own."""

import logging
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from trialforge.errors import BadInput, Cancelled
from trialforge.sandbox.gpus import available_gpus
from trialforge.task import Task

log = logging.getLogger(__name__)


class Slots:
    def __init__(self, devices: list[tuple[str, ...]]) -> None:
        self.count = len(devices)
        self.busy: dict[int, tuple[str, float]] = {}
        """What runs in each, and since when."""
        self._devices = devices
        self._free: queue.SimpleQueue[int] = queue.SimpleQueue()
        for slot in range(self.count):
            self._free.put(slot)

    @contextmanager
    def take(self, purpose: str, cancel: threading.Event) -> Iterator[tuple[str, ...]]:
        """Wait for a slot, and give its GPUs."""
        while not cancel.is_set():
            try:
                slot = self._free.get(timeout=0.2)
            except queue.Empty:
                continue
            self.busy[slot] = purpose, time.monotonic()
            try:
                yield self._devices[slot]
            finally:
                del self.busy[slot]
                self._free.put(slot)
            return
        raise Cancelled


def plan_slots(task: Task, wanted: int | None, gpus: str | None) -> Slots:
    stages = task.stages.named().values()
    each = max(stage.gpus for stage in stages)
    devices = available_gpus(gpus) if each else ()
    if gpus and not each:
        raise BadInput("--gpus is given, but no stage asks for one; add `gpus: 1` to the task's run stage")
    if each * (wanted or 1) > len(devices):
        raise BadInput(
            f"{wanted or 1} slot(s) of {each} GPU(s) need {each * (wanted or 1)}, but {len(devices)} can be used. "
            "Name them with --gpus, or lower --slots or the stages' `gpus`"
        )
    count = wanted or _fitting(task, len(devices) // each if each else None)
    if task.timed and count > 1:
        log.warning("The metric is time, and %d slots disturb each other; --slots 1 measures best.", count)
    return Slots([tuple(devices[slot * each : (slot + 1) * each]) for slot in range(count)])


def _fitting(task: Task, by_gpus: int | None) -> int:
    """As many as the stages' stated needs allow. A run that states no share takes the machine."""
    run = task.stages.run
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    by_cores = None if run.cpus is None else int(cores // run.cpus)
    if task.timed or (by_gpus is None and by_cores is None):
        return 1
    by_memory = None if run.memory is None else psutil.virtual_memory().total // run.memory
    return max(1, min(count for count in (by_gpus, by_cores, by_memory) if count is not None))
