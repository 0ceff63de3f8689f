"""The command that says what this machine can do."""

from typing import Annotated

import typer

from trialforge.cli.options import Format
from trialforge.cli.output import print_json, say
from trialforge.errors import TrialforgeError

app = typer.Typer()


@app.command()
def doctor(
    task: Annotated[
        str | None, typer.Argument(metavar="[TASK]", help="Try its Python or image, and its recipe.")
    ] = None,
    output_format: Format = "text",
) -> None:
    """Say what this machine can do, and the cure for what it cannot."""
    from trialforge.api import diagnosing

    findings = diagnosing.doctor(task)
    if output_format == "json":
        print_json(findings)
    else:
        width = max(len(finding.subject) for finding in findings)
        for finding in findings:
            say(f"{finding.subject:<{width}}  {'yes' if finding.works else 'no ':<3}  {finding.detail}")
    if missing := [finding.subject for finding in findings if finding.needed and not finding.works]:
        raise TrialforgeError(f"A campaign needs this mended first: {', '.join(missing)}.")
