"""Creates the tables and views of schema.sql and views.sql, with their comments."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import duckdb

_SQL = "\n".join((Path(__file__).parent / name).read_text() for name in ("schema.sql", "views.sql"))
SCHEMA_DIGEST = hashlib.sha256(_SQL.encode()).hexdigest()[:12]
"""Part of every stamp, so that what was published under another schema is built again."""
_RELATION = re.compile(r"CREATE (TABLE|VIEW) (\w+).*?-- (.*)")
_COLUMN = re.compile(r'\s+(?:.*\bAS )?"?(\w+)"?(?: [A-Z\[\]]+)?,?\s+-- (.*)')


@dataclass(frozen=True)
class Relation:
    kind: str
    name: str
    comment: str
    columns: dict[str, str] = field(default_factory=dict)
    """Their comments, by name."""


@cache
def relations() -> list[Relation]:
    found: list[Relation] = []
    for line in _SQL.splitlines():
        if match := _RELATION.fullmatch(line):
            found.append(Relation(match[1], match[2], match[3]))
        elif match := _COLUMN.fullmatch(line):
            found[-1].columns[match[1]] = match[2]
    return found


def table_names() -> list[str]:
    return [relation.name for relation in relations() if relation.kind == "TABLE"]


def campaign_tables() -> list[str]:
    """The others belong to a task."""
    return [each.name for each in relations() if each.kind == "TABLE" and "campaign" in each.columns]


def quoted(text: object) -> str:
    """A string literal, for the statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def create_schema(connection: duckdb.DuckDBPyConnection) -> None:
    statements = [_SQL]
    for relation in relations():
        statements.append(f"COMMENT ON {relation.kind} {relation.name} IS {quoted(relation.comment)};")
        statements += [
            f'COMMENT ON COLUMN {relation.name}."{column}" IS {quoted(comment)};'
            for column, comment in relation.columns.items()
        ]
    connection.execute("\n".join(statements))
