"""The generated end of docs/lineage.md. Run this module to write it."""

from pathlib import Path

from trialforge.lineage.database.query import connect_in_memory
from trialforge.lineage.database.schema import create_schema, relations

PAGE = Path(__file__).parents[2] / "docs/lineage.md"
MARK = "lineage/*.sql. -->\n"


def current_page():
    lines = []
    with connect_in_memory() as connection:
        create_schema(connection)
        for relation in relations():
            lines += ["", f"### `{relation.name}`", "", f"{relation.kind.capitalize()}. {relation.comment}"]
            lines += ["", "| Column | Type | Meaning |", "|---|---|---|"]
            for name, kind, *_ in connection.execute(f"DESCRIBE {relation.name}").fetchall():
                lines.append(f"| `{name}` | {kind} | {relation.columns[name]} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page())
