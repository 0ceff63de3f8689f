"""Read-only queries over the published database. `sql` imports this, so it stays light."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from trialforge.errors import BadInput, HarnessFault
from trialforge.lineage.database.schema import quoted, relations
from trialforge.lineage.database.stamps import current_stamps
from trialforge.lineage.home import database_path


@dataclass(frozen=True)
class Result:
    columns: list[str]
    types: list[str]
    rows: list[tuple[Any, ...]]


def connect_in_memory() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def attach_lineage(connection: duckdb.DuckDBPyConnection, home: Path) -> None:
    """Attach the database as `lineage`, first rebuilding it if it is missing, behind, damaged or locked."""
    attach = f"ATTACH {quoted(database_path(home))} AS lineage (READ_ONLY)"
    try:
        connection.execute(attach)
        stamps = current_stamps(home)  # with none, nothing would show that the schema is an older one
        if stamps and dict(connection.execute("FROM lineage.meta.sources").fetchall()) == stamps:
            return
    except duckdb.Error:
        pass  # it is derived from the journals, so whatever is wrong with it, a rebuild mends it
    from trialforge.lineage.database.build import publish

    connection.execute("DETACH DATABASE IF EXISTS lineage")
    publish(home)
    try:
        connection.execute(attach)
    except duckdb.Error as error:
        raise HarnessFault(f"Cannot open {database_path(home)}: {error}") from error


@contextmanager
def open_lineage(home: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    with connect_in_memory() as connection:
        attach_lineage(connection, home)
        connection.execute("USE lineage")
        yield connection


def run_query(connection: duckdb.DuckDBPyConnection, query: str, most_rows: int | None = None) -> Result:
    try:
        statements = connection.extract_statements(query)
        readers = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)
        if len(statements) != 1 or statements[0].type not in readers:
            raise BadInput("The lineage is read-only: give one SELECT, such as `select * from trials`")
        cursor = connection.execute(statements[0])
        columns = [(column[0], str(column[1])) for column in cursor.description]
        rows = cursor.fetchall() if most_rows is None else cursor.fetchmany(most_rows)
    except (duckdb.Error, UnicodeError) as error:
        names = ", ".join(relation.name for relation in relations())
        raise BadInput(f"{error}\nThe views are {names}; `describe trials` lists one's columns") from error
    return Result([name for name, _ in columns], [kind for _, kind in columns], rows)
