"""What kind of edit a diff is: constants only, program logic or new code.

It compares tokens, hunk by hunk, so it needs neither the files nor a parser for their language.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal, get_args

EditKind = Literal["no code", "constants only", "program logic", "new code"]
EDIT_KINDS: tuple[EditKind, ...] = get_args(EditKind)
"""From the least to the most. An edit is of the highest kind among its hunks."""

_PROSE = {".md", ".rst"}
_DATA = {".cfg", ".csv", ".ini", ".json", ".toml", ".tsv", ".txt", ".yaml", ".yml"}
_C_LIKE = {".c", ".cc", ".cpp", ".cu", ".cuh", ".go", ".h", ".hpp", ".java", ".js", ".rs", ".ts"}
_LITERAL = r"""(?:"(?:[^"\\]|\\.){0,500}"|'(?:[^'\\]|\\.){0,500}'|\.?\d(?:[eE][+-]|[\w.])*
    |(?:True|False|None|true|false|null)\b)"""
_TOKEN = re.compile(rf"{_LITERAL}|\w+|//|\S", re.VERBOSE)
_IS_LITERAL = re.compile(_LITERAL, re.VERBOSE).fullmatch
_DOCSTRING = re.compile(r'^[ \t]*"""(?:(?!""").)*"""[ \t]*$', re.MULTILINE | re.DOTALL)
_DEFINERS = {"def", "class", "fn", "func", "function", "struct", "__global__"}
_VALUE = "<value>"
# A sign, arithmetic on values, and a list or tuple of values of any length are each one value.
_FOLDS = re.compile(
    rf"(?<=[=(\[,:] )[-+] {_VALUE}|{_VALUE}(?: (?:\* \*|< <|//|[-+*/]) {_VALUE})+"
    rf"|(?<=[=(\[,:] )[(\[] {_VALUE}(?: , {_VALUE})*(?: ,)? [)\]]"
)
_DEEPEST_FOLD = 6


@dataclass
class _Hunk:
    suffix: str
    new_file: bool
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


def edit_kind(diff: str) -> EditKind | None:
    """None where the diff shows no change of text, as in an imported campaign."""
    kinds: set[EditKind] = set()
    definitions = 0
    for hunk in _hunks(diff):
        before, after = _tokens(hunk.before, hunk.suffix), _tokens(hunk.after, hunk.suffix)
        if hunk.suffix in _PROSE or before == after:
            kinds.add("no code")
        elif hunk.suffix in _DATA or _only_values_differ(before, after):
            kinds.add("constants only")
        else:
            kinds.add("new code" if hunk.new_file else "program logic")
            definitions += _definitions(after) - _definitions(before)
    # Counted over the whole diff, so that a function that was moved or renamed is not new.
    return "new code" if definitions > 0 else max(kinds, key=EDIT_KINDS.index, default=None)


def _hunks(diff: str) -> Iterator[_Hunk]:
    hunk, suffix, new_file = None, "", False
    for line in diff.split("\n"):
        if line.startswith(("diff ", "@@")):
            if hunk:
                yield hunk
            hunk = _Hunk(suffix, new_file) if line.startswith("@@") else None
        elif hunk is None:
            if line.startswith(("--- ", "+++ ")) and line[4:] != "/dev/null":
                suffix = PurePosixPath(line[4:].strip('"\t')).suffix.lower()
            if line.startswith("--- "):
                new_file = line[4:] == "/dev/null"
        else:
            if line.startswith((" ", "-")):
                hunk.before.append(line[1:])
            if line.startswith((" ", "+")):
                hunk.after.append(line[1:])
    if hunk:
        yield hunk


def _tokens(lines: list[str], suffix: str) -> list[str]:
    """Without comments and layout, apart from the indent that opens a Python statement."""
    comment, depth, tokens = "//" if suffix in _C_LIKE else "#", 0, []
    for line in _DOCSTRING.sub("", "\n".join(lines)).split("\n"):
        found = _TOKEN.findall(line)
        found = found[: found.index(comment)] if comment in found else found
        if found and suffix == ".py" and not depth:
            tokens.append(f"<indent{len(line) - len(line.lstrip())}>")
        tokens += found
        depth = max(0, depth + sum(map(found.count, "([{")) - sum(map(found.count, ")]}")))
    return tokens


def _only_values_differ(before: list[str], after: list[str]) -> bool:
    # A name on one side alone settles most hunks, and is far quicker to find than their shapes.
    if any(token.isidentifier() and not _IS_LITERAL(token) for token in set(before) ^ set(after)):
        return False
    return _shape(before) == _shape(after)


def _shape(tokens: list[str]) -> str:
    shape = " ".join(_VALUE if _IS_LITERAL(token) else token for token in tokens)
    for _ in range(_DEEPEST_FOLD):
        shape, folded = _FOLDS.subn(_VALUE, shape)
        if not folded:
            break
    return shape


def _definitions(tokens: list[str]) -> int:
    return sum(map(tokens.count, _DEFINERS))
