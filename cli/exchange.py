"""The commands that bring logs in, and hand code and data out."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from trialforge import api
from trialforge.cli.options import Format
from trialforge.cli.output import print_json, say

MOST_NOTICES = 20
log = logging.getLogger(__name__)
app = typer.Typer()


@app.command("import")
def import_log(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The paper's results.tsv, or autoresearch's.")],
    campaign: Annotated[str, typer.Option(metavar="NAME", help="The campaign that it becomes.")],
    metric: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Default: the column that the keeps improve.")
    ] = None,
    direction: Annotated[
        Literal["minimize", "maximize"] | None, typer.Option(help="Default: the way that the keeps go.")
    ] = None,
    output_format: Format = "text",
) -> None:
    """Make a campaign of another tool's log."""
    from trialforge.cli.summaries import print_summary

    imported = api.import_log(file, campaign, metric=metric, direction=direction)
    for notice in imported.notices[:MOST_NOTICES]:
        log.warning("%s", notice)
    if more := imported.notices[MOST_NOTICES:]:
        log.warning("... and %d more, which --format json lists", len(more))
    if output_format == "json":
        print_json(imported)
    else:
        say(f"Added {imported.added} trial{'s' * (imported.added != 1)}.")
        print_summary(imported.summary)
