"""A policy chooses what a trial builds on. It is one Python file with `choose(archive, random)`."""

import ast
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from trialforge.errors import BadInput
from trialforge.files import read_text
from trialforge.text import one_line

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("policies").glob("[!_]*.py"))}
LARGEST_FILE = 10**6
MOST_STEPS = 1_000_000
_ANSWER = '{"parent": archive.head.trial, "reason": "..."}'


class Line(NamedTuple):
    """The best recipe of a niche. Scores are signed, so that higher is better."""

    trial: int
    score: float
    niche: str
    gains: tuple[float | None, ...] = ()
    """What each of the line's latest trials scored over its own parent, oldest first. None for a failure."""


class Archive(NamedTuple):
    """All that a policy sees."""

    head: Line
    lines: tuple[Line, ...]
    """The others, best first."""
    stalled: int
    """Proposals that have scored since the last keep. A run of failures is no plateau."""
    noise: float


class Choice(NamedTuple):
    parent: int
    mate: int | None
    reason: str


class Policy:
    """Whatever is wrong with it is a `BadInput` that names the file."""

    def __init__(self, source: str, name: str) -> None:
        self.name = name
        try:
            tree = ast.parse(source, name)
            self._code = compile(tree, name, "exec")
        except (SyntaxError, ValueError, RecursionError) as error:
            line, why = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            raise BadInput(f"{name}, line {line}: this is not Python ({why}); correct it") from error
        if not any(isinstance(node, ast.FunctionDef) and node.name == "choose" for node in tree.body):
            raise BadInput(f"{name} is no policy; give it `def choose(archive, random): return {_ANSWER}`")

    def choose(self, archive: Archive, seed: int) -> Choice:
        # The file runs afresh each time, so its globals remember nothing that the journal does not hold.
        names: dict[str, Any] = {"__name__": __name__}
        try:
            exec(self._code, names)
            answer = names["choose"](archive, Random(seed))
        except (Exception, SystemExit, _Endless) as error:
            ours = [
                frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.name
            ]
            place = f"{self.name}, line {ours[-1].lineno}" if ours else self.name
            what = one_line(f"{type(error).__name__}: {error}", 300)
            what = f"it took over {MOST_STEPS:,} steps" if isinstance(error, _Endless) else what
            raise BadInput(f"{place}: `choose(archive, random)` failed ({what}); correct it") from error
        return checked(answer, archive, self.name)


def load_policy(path: Path) -> Policy:
    """It is tried once, so that a slip shows now and not at the first plateau."""
    policy, head = Policy(read_text(path, LARGEST_FILE), str(path)), Line(0, 0, "the head")
    for archive in (Archive(head, (), 0, 0), Archive(head, (Line(1, -1, "a niche", (None, -1)),), 1000, 1)):
        with bounded(policy):
            policy.choose(archive, 0)
    return policy


def checked(answer: object, archive: Archive, name: str) -> Choice:
    def refusal(problem: str) -> BadInput:
        return BadInput(f"{name}: `choose` returned {one_line(repr(answer), 120)}; {problem}")

    if not isinstance(answer, dict) or answer.keys() - {"mate"} != {"parent", "reason"}:
        raise refusal(f'return {_ANSWER}, with a "mate" for a crossover')
    parent, mate, reason = answer["parent"], answer.get("mate"), answer["reason"]
    offered = [line.trial for line in (archive.head, *archive.lines)]
    for trial in (parent,) if mate is None else (parent, mate):
        if type(trial) is not int or trial not in offered:
            raise refusal(f"name the `trial` of a line in the archive: {', '.join(map(str, offered))}")
    if mate == parent:
        raise refusal("take the mate from another line than the parent")
    if not isinstance(reason, str) or not reason.strip():
        raise refusal("give the reason as text")
    return Choice(parent, mate, reason)


class _Endless(BaseException):
    """No `except Exception` in a policy can swallow it."""


@contextmanager
def bounded(policy: Policy) -> Iterator[None]:
    """Counts the steps that it takes, not seconds, so that a busy machine changes no decision."""
    steps = 0

    def count(frame: Any, _event: str, _argument: object) -> Any:
        nonlocal steps
        if frame.f_code.co_filename != policy.name:
            return None
        frame.f_trace_opcodes = True  # `while True: pass` never starts a new line
        if (steps := steps + 1) > MOST_STEPS:
            raise _Endless
        return count

    previous = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(previous)
