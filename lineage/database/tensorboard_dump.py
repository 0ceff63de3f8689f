"""A campaign's curves and scores as TensorBoard events."""

from collections.abc import Iterable
from pathlib import Path

from trialforge.errors import BadInput
from trialforge.lineage.git.own_output import TENSORBOARD_FILE
from trialforge.records import Evaluation
from trialforge.state.fold import State

Scalar = tuple[str, float, float, float]
"""Its tag, step, time and value."""


def dump_tensorboard(state: State, output: Path) -> dict[str, int]:
    """A folder for each evaluation that has a curve, and one for the trials' scores. Gives each file's points."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise BadInput(f"{output} already exists and is not an empty folder. Choose another --tensorboard.")
    runs = [*(run for trial in state.trials for run in trial.evaluations), *state.side_runs]
    folders = {f"trial-{run.trial}/{run.purpose}-{run.seed}": _curves(run) for run in runs if run.curves}
    folders["trials"] = [
        (tag, trial.number, (trial.finished_at or trial.started_at).timestamp(), trial.score)
        for trial in state.trials
        if trial.score is not None
        for tag in ("score", "head")[: 1 + (trial.status in ("baseline", "keep"))]
    ]
    written = {}
    for name, scalars in folders.items():
        path = output / name / TENSORBOARD_FILE
        try:
            _write(path, scalars)
        except OSError as error:
            raise BadInput(f"Cannot write {path}: {error.strerror}. Choose another --tensorboard.") from error
        written[str(path)] = len(scalars)
    return written


def _curves(run: Evaluation) -> list[Scalar]:
    return [
        (curve.name, step, run.started_at.timestamp() + seconds, value)
        for curve in run.curves
        for step, seconds, value in zip(curve.steps, curve.seconds, curve.values, strict=True)
        if abs(step) < 2**62
    ]


def _write(path: Path, scalars: Iterable[Scalar]) -> None:
    try:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError as error:
        raise BadInput("--tensorboard needs its package: pip install 'trialforge[tensorboard]'") from error
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for tag, step, time, value in scalars:
            summary = {"value": [{"tag": tag, "simple_value": value}]}
            writer.write(Event(wall_time=time, step=round(step), summary=summary).SerializeToString())
