"""Prints results as tables, JSON or CSV, so that whatever text they hold stays text."""

import csv
import json
import math
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from trialforge.text import one_line, printable

WIDEST_CELL = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def say(*lines: str) -> None:
    print(printable("\n".join(lines)))


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2))


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).isoformat()
    return value if value is None or isinstance(value, str | int) else str(value)


def print_csv(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([_csv_cell(cell) for cell in row] for row in (columns, *rows))


def _csv_cell(cell: Any) -> Any:
    if not isinstance(cell, str):
        return json.dumps(_plain(cell)) if isinstance(cell, list | dict) else cell
    # A spreadsheet would run a cell that starts like a formula. The quote makes it text.
    return "'" * (cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)) + printable(
        cell
    )


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """A line for each row. A single column is printed whole, since it is then asked for to be read."""
    if len(columns) == 1:
        say(columns[0], "-" * len(columns[0]), *(_text(row[0]) for row in rows))
        return
    cells = [[one_line(_text(cell), WIDEST_CELL) for cell in row] for row in (columns, *rows)]
    widths = [max(len(row[index]) for row in cells) for index in range(len(columns))]
    numeric = [
        any(isinstance(row[index], int | float | Decimal) for row in rows) for index in range(len(columns))
    ]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        padded = zip(row, widths, numeric, strict=True)
        print(
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width) for cell, width, right in padded
            ).rstrip()
        )


def _text(cell: Any) -> str:
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%d %H:%M:%S}"
    return "" if cell is None else f"{cell:.7g}" if isinstance(cell, float) else str(cell)
