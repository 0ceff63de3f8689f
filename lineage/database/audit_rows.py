"""The audits as the rows of schema.sql."""

from pathlib import Path
from typing import Any

from trialforge.lineage.audits import read_audits

AUDIT_TABLES = ("audits", "findings")


def audit_rows(home: Path) -> dict[str, list[dict[str, Any]]]:
    tables: dict[str, list[dict[str, Any]]] = {name: [] for name in AUDIT_TABLES}
    for audit in read_audits(home):
        which = {"task": audit.task, "audit": audit.number}
        tables["audits"].append(
            which
            | audit.model_dump(include={"passed", "metric", "baseline_score", "sandbox", "model"})
            | {"cost_usd": audit.cost_usd, "finished_at": audit.finished_at.replace(tzinfo=None)}
        )
        tables["findings"] += [
            which | result.model_dump(exclude={"files"})
            for result in audit.results
            if result.outcome in ("found", "closed")
        ]
    return tables
