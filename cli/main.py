"""The `trialforge` command. Each command imports what it needs itself, so that the light ones start at once."""

import logging
import os
import sys

import typer

from trialforge.cli.commands import (
    auditing,
    comparing,
    doctor,
    exchange,
    onboarding,
    reading,
    report,
    running,
    serving,
    steering,
)
from trialforge.errors import TrialforgeError
from trialforge.flows.prefect_runtime.server import server_given_up
from trialforge.text import printable, redact, secrets_in_environment

app = typer.Typer(
    help="Improves a training recipe overnight, and proves that the gain is real.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (
    onboarding,
    doctor,
    auditing,
    running,
    reading,
    report,
    steering,
    exchange,
    comparing,
    serving,
):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"trialforge {version('trialforge')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print it."
    ),
) -> None:
    pass


class _ProgressLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the live display takes standard error over while it shows.
        _complain(self.format(record))


def _complain(text: str) -> None:
    try:
        print(printable(redact(text, secrets_in_environment())), file=sys.stderr, flush=True)
    except OSError:  # a campaign must outlive the terminal or the pipe that watched it
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115


def main() -> None:
    # Our own lines tell the story here. Prefect's still reach its UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    log = logging.getLogger("trialforge")
    log.addHandler(_ProgressLines())
    log.setLevel(logging.INFO)
    log.propagate = False
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_command()
    except SystemExit as end:
        if server_given_up.is_set():
            sys.stdout.flush()
            os._exit(end.code if isinstance(end.code, int) else 1)
        raise


def _run_command() -> None:
    try:
        app()
    except TrialforgeError as error:
        _complain(f"error: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        _complain(f"error: {error}. Check the path, its permissions and the free space")
        sys.exit(1)
