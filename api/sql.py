"""SQL over all campaigns."""

import json
from pathlib import Path
from typing import Any

from trialforge.lineage.database.query import Result, open_lineage, run_query
from trialforge.lineage.home import find_home


def query(sql: str, *, home: str | Path | None = None) -> list[dict[str, Any]]:
    """The rows of one read-only query, also while campaigns run. `pandas.DataFrame` takes them as they are."""
    return as_objects(table(sql, home))


def table(sql: str, home: str | Path | None = None) -> Result:
    with open_lineage(find_home(home)) as connection:
        return run_query(connection, sql)


def as_objects(result: Result) -> list[dict[str, Any]]:
    names: list[str] = []
    for name in result.columns:  # a join may give two columns one name
        while name in names:
            name += "_"
        names.append(name)
    return [
        {
            name: json.loads(value) if kind == "JSON" and value is not None else value
            for name, kind, value in zip(names, result.types, row, strict=True)
        }
        for row in result.rows
    ]
