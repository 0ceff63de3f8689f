"""The `command` specialist: any program that reads a brief and edits a checkout."""

import os
import re
import subprocess
from pathlib import Path

from trialforge.agents.brief import Brief
from trialforge.agents.protocol import Workbench
from trialforge.agents.templates import render
from trialforge.errors import HarnessFault
from trialforge.records import Proposal
from trialforge.sandbox.bubblewrap import bubblewrap_problem
from trialforge.sandbox.folders import remove
from trialforge.sandbox.interpreter import find_interpreter
from trialforge.sandbox.protocol import Outcome
from trialforge.sandbox.shell import Shell, Walls
from trialforge.task import Task
from trialforge.team import CommandSpec
from trialforge.text import printable, redact, secrets_in_environment, tail
from trialforge.units import format_duration

ROUNDS = 3
_KEPT_CHARACTERS = 2000
_HARMLESS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|LANG|LANGUAGE|LC_[A-Z]+|XDG_(CONFIG|CACHE|DATA|STATE)_HOME"
    r"|(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)


def confinement_gap() -> str | None:
    """What this machine cannot keep a command specialist from, if anything."""
    if problem := bubblewrap_problem():
        return (
            "Command specialists can read and change the evaluator, the held-out data, the state folder "
            f"and the recipe, and can reach Docker and your keys, because {problem}."
        )
    if os.environ.get("DOCKER_HOST", "").startswith(("tcp:", "http:", "https:", "ssh:")):
        return (
            "Command specialists can read any file through Docker, because DOCKER_HOST is a network address "
            "and they keep the network."
        )
    return None


class CommandSpecialist:
    def __init__(self, spec: CommandSpec, hidden: tuple[Path, ...]) -> None:
        self._spec, self._hidden = spec, hidden
        self._confined = bubblewrap_problem() is None
        self._shell = Shell()

    def propose(self, brief: Brief, bench: Workbench) -> Proposal:
        _start_repository(bench.checkout)
        try:
            return self._edit_and_repair(brief, bench)
        finally:
            remove(bench.checkout / ".git")

    def _edit_and_repair(self, brief: Brief, bench: Workbench) -> Proposal:
        stdin = briefing = brief.render(self._spec.brief_tokens)
        hypothesis, seconds_left = "(the command printed no hypothesis)", self._spec.timeout
        for rounds_left in reversed(range(ROUNDS)):
            outcome = self._run(stdin, seconds_left, brief, bench)
            seconds_left -= outcome.seconds
            hypothesis = self._end_of(outcome.stdout) or hypothesis
            if not outcome.succeeded:
                return Proposal(hypothesis=hypothesis, gave_up=self._why(outcome))
            bench.save(Proposal(hypothesis=hypothesis))
            failure = bench.smoke() if rounds_left else None
            if failure is None or failure.label in ("no_edit", "harness_abort"):
                break
            repair = render(
                "command_repair.jinja", brief.task.prompts, failure=failure, hypothesis=hypothesis
            )
            stdin = f"{briefing}\n\n{repair}\n"
        return Proposal(hypothesis=hypothesis)

    def _run(self, stdin: str, seconds: float, brief: Brief, bench: Workbench) -> Outcome:
        named = self._spec.env
        env = {
            name: value for name, value in os.environ.items() if name in named or _HARMLESS.fullmatch(name)
        }
        return self._shell.run(
            self._spec.command,
            bench.checkout,
            stdin=stdin,
            env=env | {"TRIAL_ID": str(brief.trial)},
            seconds=seconds,
            walls=Walls(self._hidden, _measured_with(brief.task)) if self._confined else None,
            cancel=bench.cancel,
        )

    def _end_of(self, stream: str) -> str:
        clean = redact(stream, secrets_in_environment(self._spec.env)).strip()
        return tail(printable(clean), _KEPT_CHARACTERS)

    def _why(self, outcome: Outcome) -> str:
        if outcome.ending == "timeout":
            cause = f"The command ran past its timeout of {format_duration(self._spec.timeout)}."
        else:
            cause = f"The command exited with status {outcome.exit_code}."
        return f"{cause}\n{self._end_of(outcome.stderr)}".strip()


def _measured_with(task: Task) -> tuple[Path, ...]:
    """What a command may read but not change, since a change would move scores."""
    data = [stage.data_for(split) for stage in task.stages.named().values() for split in ("dev", "test")]
    python = find_interpreter(task.python).essentials
    return tuple(filter(None, (task.recipe, task.prompts, *task.knowledge, *task.mounts, *data, *python)))


def _start_repository(checkout: Path) -> None:
    """Coding agents expect one. Git runs here only before the command has had the checkout."""
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
    for step in (
        "init --quiet --template=",
        "config user.name trialforge",
        "config user.email trialforge@localhost",
        "add --all --force",
        "-c gc.auto=0 -c maintenance.auto=false commit --quiet --allow-empty --message=Parent",
    ):
        try:
            subprocess.run(["git", *step.split()], cwd=checkout, env=env, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise HarnessFault(f"cannot make a git repository in {checkout}: {error}") from error
