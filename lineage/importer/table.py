"""Another tool's log as a table of text, however it was saved."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from trialforge.errors import BadInput
from trialforge.files import read_text
from trialforge.records import Direction

LARGEST_LOG = 50 * 10**6
MOST_ROWS = 50_000
MOST_COLUMNS = 200
MOST_LINES = 200_000
LONGEST_LINE = 100_000
_LINES_BEFORE_THE_HEADER = 50
_LINES_PER_ROW = 50
TEXT_COLUMNS = ("hypothesis", "description")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]
    """Each with its line. A short row lacks its last columns, and a long one has the rest under ''."""
    metric: str | None = None
    direction: Direction | None = None
    """Both where the log itself says so."""


def column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", heading).strip(" \t\ufeff#.\"'").lower())


def read_table(path: Path) -> Table:
    return parse_table(path, log_lines(path))


def parse_table(path: Path, lines: list[str]) -> Table:
    start, delimiter, columns = _header(path, lines)
    rows = []
    for line, cells in _records(lines, start + 1, delimiter, columns):
        while len(cells) > len(columns) and not cells[-1].strip():
            cells.pop()
        if len(cells) > len(columns) and columns[-1] in (*TEXT_COLUMNS, "notes"):  # it holds the delimiter
            cells[len(columns) - 1 :] = [delimiter.join(cells[len(columns) - 1 :])]
        row = {name: cell.strip() for name, cell in zip(columns, cells, strict=False) if name}
        if any(row.values()) and column_name(row.get("status", "")) not in ("status", "verdict"):
            rows.append((line, row | ({"": cells[-1]} if len(cells) > len(columns) else {})))
        if len(rows) > MOST_ROWS:
            raise BadInput(f"{path} has more than the limit of {MOST_ROWS:,} rows; import a part of it")
    return Table(path, columns, rows)


def log_lines(path: Path) -> list[str]:
    lines = list(islice(io.StringIO(read_text(path, LARGEST_LOG), newline=None), MOST_LINES + 1))
    if len(lines) > MOST_LINES:
        raise BadInput(f"{path} has more than the limit of {MOST_LINES:,} lines; import a part of it")
    for number, line in enumerate(lines, start=1):
        if len(line) > LONGEST_LINE:
            raise BadInput(
                f"{path}, line {number}: it is over the limit of {LONGEST_LINE:,} characters; shorten it"
            )
    return lines


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    filled = ((index, line) for index, line in enumerate(lines) if line.strip())
    for index, line in islice(filled, _LINES_BEFORE_THE_HEADER):
        for delimiter in "\t,;|":
            columns = [column_name(cell) for cell in line.rstrip(f"\n {delimiter}").split(delimiter)]
            if "status" not in columns:
                columns = ["status" if name == "verdict" else name for name in columns]
            is_study = "status" not in columns and {"number", "state"} <= set(columns)
            if not (is_study or ("status" in columns and set(TEXT_COLUMNS) & set(columns))):
                continue
            if len(columns) > MOST_COLUMNS:
                raise BadInput(f"{path} has more than the limit of {MOST_COLUMNS} columns; remove some")
            if twice := next((name for name in columns if name and columns.count(name) > 1), None):
                raise BadInput(f"{path}, line {index + 1}: two columns are named {twice}; rename one")
            return index, delimiter, columns
    raise BadInput(
        f"{path} has no header row that names `status` and `description` or `hypothesis`. Give a results.tsv "
        "with tabs, commas or semicolons between columns such as: commit, val_bpb, memory_gb, status, description. "
        "Optuna's CSV and pi-autoresearch's JSON Lines are read too"
    )


def _records(
    lines: list[str], index: int, delimiter: str, columns: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Logs are often appended to with `echo`, so a stray quote must not swallow the rows after it."""
    while index < len(lines):
        ahead = (lines[at] for at in range(index, min(index + _LINES_PER_ROW, len(lines))))
        reader = csv.reader(ahead, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:
            cells, length = None, 1
        if cells is None or any(
            _is_row(line, delimiter, columns) for line in lines[index + 1 : index + length]
        ):
            cells, length = lines[index].rstrip("\n").split(delimiter), 1
        if len(cells) == 1 and _is_row(cells[0], None, columns):  # typed with spaces
            cells = cells[0].split(None, len(columns) - 1)
        yield index + 1, cells
        index += length


def _is_row(line: str, delimiter: str | None, columns: list[str]) -> bool:
    if "status" not in columns:
        return False
    cells, status = line.split(delimiter), columns.index("status")
    return len(cells) >= len(columns) and column_name(cells[status]) in ("keep", "discard", "crash")
