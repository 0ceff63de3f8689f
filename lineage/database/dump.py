"""A campaign as data for other tools: Parquet tables, and records for fine-tuning."""

import json
from pathlib import Path
from typing import Any

import duckdb

from trialforge.errors import BadInput
from trialforge.events import ModelCalled
from trialforge.lineage.database.query import open_lineage
from trialforge.lineage.database.rows import trial_row
from trialforge.lineage.database.schema import campaign_tables, quoted
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.journal.file import read_journal
from trialforge.records import ModelCall, Trial
from trialforge.state.fold import State

_CONTINUES = "[continues the call before]"
_PROPOSAL = ("hypothesis", "expected_change", "diff")
_OUTCOME = ("status", "failure_label", "score", "gain", "feedback")


def dump_tables(folder: CampaignFolder, output: Path) -> dict[str, int]:
    """A file for each table. Gives their numbers of rows."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise BadInput(f"{output} already exists and is not an empty folder. Choose another --output.")
    counts = {}
    with open_lineage(folder.home) as connection:
        try:
            output.mkdir(parents=True, exist_ok=True)
            for table in campaign_tables():
                rows = f"FROM {table} WHERE campaign = {quoted(folder.name)}"
                file = quoted(output.absolute() / f"{table}.parquet")
                [(counts[table],)] = connection.execute(
                    f"COPY ({rows}) TO {file} (FORMAT parquet)"
                ).fetchall()
        except (OSError, duckdb.IOException) as error:
            raise BadInput(f"Cannot write to {output}: {error}. Choose another --output.") from error
    return counts


def fine_tuning_records(folder: CampaignFolder) -> list[str]:
    """A line of JSON for each decided proposal of a model. It holds only what a specialist may see."""
    state, talks = State(), dict[int, list[ModelCall]]()
    for entry, _ in read_journal(folder.journal):
        state.apply(event := entry.event, entry.at)
        if isinstance(event, ModelCalled) and event.role == "proposal" and event.trial is not None:
            # A talk starts afresh after a kill, an overflow or a change of mode.
            earlier = talks.get(event.trial, []) if event.call.prompt.startswith(_CONTINUES) else []
            talks[event.trial] = [*earlier, event.call]
    return [
        json.dumps({"campaign": folder.name} | _record(state, state.trials[number], calls))
        for number, calls in sorted(talks.items())
        if _teaches(state.trials[number])
    ]


def _teaches(trial: Trial) -> bool:
    return trial.status != "pending" and not (trial.failure and trial.failure.label == "harness_abort")


def _record(state: State, trial: Trial, calls: list[ModelCall]) -> dict[str, Any]:
    row = trial_row(state, trial)
    turns = [
        {"told": call.prompt.removeprefix(_CONTINUES).lstrip("\n") if index else None, "reply": call.reply}
        for index, call in enumerate(calls)
    ]
    marks = {"won": trial.won, "self_reported": bool(state.task and state.task.self_reported)}
    return {
        "trial": trial.number,
        "specialist": trial.specialist,
        "model": calls[0].model,
        "brief": calls[0].prompt,
        "turns": turns,
        "proposal": {name: row[name] for name in _PROPOSAL},
        "outcome": {name: row[name] for name in _OUTCOME} | marks,
    }
