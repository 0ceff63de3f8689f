"""Reads a plain-text reply: a hypothesis, then SEARCH/REPLACE blocks, unified diffs or whole files."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from trialforge.agents.editing.apply import Block, Delete, Edit, Replace, Write, apply_edits, list_files
from trialforge.agents.editing.match import EditRefused, Replacement
from trialforge.agents.editing.unified_diff import read_diff, starts_diff

LONGEST_REPLY = 2_000_000
_SEARCH = re.compile(r"\s*([<-]{3,}) *SEARCH>?\s*$", re.IGNORECASE)
_DIVIDER = re.compile(r"\s*={3,}\s*$")
_REPLACE = re.compile(r"\s*([>+]{3,}) *REPLACE\s*$", re.IGNORECASE)
_STRAY = re.compile(r"\s*(<{4}|>{4}|\*\*\* (Add|Delete|Move) )")
_FENCE = re.compile(r"( *)(`{3,}|~{3,})([^`~]*)$")
_DELETE = re.compile(r"[*`]*DELETE:? (.+)")
_THINK = "(?:think|thinking|thought|reasoning)"
_THINK_OPENS, _THINK_CLOSES = re.compile(rf"\s*<{_THINK}>"), re.compile(f"</{_THINK}>")
_NAME_LABEL = re.compile(r"^(\d+[.)] |(\w+ )?(file|filename|file name|path)\b[*:= ]+)", re.IGNORECASE)
_HYPOTHESIS = re.compile(r"^[#* ]*hypothesis[* ]*(:[* ]*|$)", re.IGNORECASE | re.MULTILINE)
_EXPECTED = re.compile(
    r"^[#* ]*expected[ _]change[*: ]+([-+]?\d*\.?\d+(?:e[-+]?\d+)?)(?![\d.]* *%).*$",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Reply:
    hypothesis: str
    labelled: bool
    """The hypothesis was called one, and is not just whatever prose there was."""
    expected_change: float | None
    edits: tuple[Edit, ...]


def apply_reply(checkout: Path, text: str, may_edit: Callable[[str], bool]) -> Reply:
    """Apply a reply, or a bare diff. Raises `EditRefused`, and then nothing has changed."""
    reply = parse_reply(text, list_files(checkout))
    if not reply.edits:
        raise EditRefused("It holds no edit: no SEARCH/REPLACE block, unified diff or file under its name.")
    apply_edits(checkout, reply.edits, may_edit)
    return reply


def parse_reply(text: str, known: Collection[str]) -> Reply:
    """`known` holds the paths of the files that exist."""
    if len(text) > LONGEST_REPLY:
        raise EditRefused(f"It is longer than {LONGEST_REPLY:,} characters; make a smaller edit.")
    reader = _Reader(text, set(known))
    reader.read()
    prose = "\n".join(reader.prose)
    expected = _EXPECTED.search(prose)
    change = float(expected[1]) if expected and math.isfinite(float(expected[1])) else None
    prose = _EXPECTED.sub("", prose)
    label = _HYPOTHESIS.search(prose)
    hypothesis = " ".join(prose[label.end() if label else 0 :].split())
    return Reply(hypothesis, bool(label and hypothesis), change, tuple(reader.edits))


class _Reader:
    def __init__(self, text: str, known: set[str]) -> None:
        self.prose: list[str] = []
        self.edits: list[Edit] = []
        self._lines = re.split(r"\r?\n", text.removeprefix("\ufeff"))
        self._at = 0
        self._known = known
        self._path: str | None = None  # the file last named
        self._just_named = False
        self._in_fence = False  # a fence around blocks or a diff
        self._last_was_diff = False
        self._file_fence: str | None = None  # the fence of a whole file, while that is the last edit

    def read(self) -> None:
        while self._at < len(self._lines):
            line = self._lines[self._at]
            if _THINK_OPENS.match(line) or _THINK_CLOSES.search(line):
                self._skip_thinking()
            elif search := _SEARCH.match(line):
                self._read_block(search[1])
            elif starts_diff(self._lines, self._at):
                self._read_diff()
            elif fence := _FENCE.match(line):
                self._read_fence(*fence.groups())
            elif _STRAY.match(line) or _REPLACE.match(line):
                raise EditRefused(f"Line {self._at + 1}, {line[:60]!r}, is not part of a complete edit.")
            else:
                self._read_prose(line)
        if self._in_fence and self._last_was_diff:
            raise EditRefused("The fence around the diff is never closed, so the diff may be incomplete.")

    def _add(self, *edits: Edit, is_diff: bool = False) -> None:
        self.edits += edits
        self._just_named, self._last_was_diff, self._file_fence = False, is_diff, None

    def _skip_thinking(self) -> None:
        if not _THINK_OPENS.match(self._lines[self._at]):  # the chat template opened it: all was thought
            self.prose, self.edits, self._in_fence = [], [], False
        while self._at < len(self._lines):
            if closing := _THINK_CLOSES.search(self._lines[self._at]):
                self._lines[self._at] = self._lines[self._at][closing.end() :]
                return
            self._at += 1

    def _read_prose(self, line: str) -> None:
        self._at += 1
        if (delete := _DELETE.match(line)) and (path := self._name(delete[1])):
            self._add(Delete(path))
        elif path := self._name(line):
            self._path, self._just_named = path, True
        elif line.strip():
            self.prose.append(line)
            self._just_named = False
            mentioned = {word.rstrip(".") for word in re.findall(r"[\w./-]+", line)} & self._known
            if mentioned:
                self._path = mentioned.pop() if len(mentioned) == 1 and line.rstrip()[-1] == ":" else None

    def _name(self, line: str) -> str | None:
        """The path, where the line holds one and nothing but decoration."""
        if len(line) > 300 or line.strip() in self._known:
            return line.strip() if len(line) <= 300 else None
        name = _NAME_LABEL.sub("", line.lstrip("#*->=/ \t") if " " in line.strip() else line.strip())
        name = re.sub(r" \([\w ]+\)", "", name).strip("#*`'\"[]<>:= \t").removesuffix(" ---")
        name = name.removeprefix("./")
        return name if name in self._known or re.fullmatch(r"[\w./-]*\.[A-Za-z]\w*", name) else None

    def _read_block(self, marker: str) -> None:
        start = self._at + 1
        place = f"The SEARCH block at line {start}"
        end = self._end_of_block(marker)
        if end is None:
            raise EditRefused(f"{place} is never closed with `>>>>>>> REPLACE`.")
        body = tuple(self._lines[start:end])
        dividers = [at for at, line in enumerate(body) if _DIVIDER.match(line)]
        if len(dividers) > 1:  # a heading's underline looks like one
            dividers = [at for at in dividers if len(body[at].strip()) == len(marker)]
        if not dividers:
            raise EditRefused(f"{place} needs exactly one `=======` line, between the old and new lines.")
        old, new = body[: dividers[0]], body[dividers[0] + 1 :]
        if dividers[1:]:
            self._add(Block(self._path, body, tuple(dividers)))
        elif self._path and not "".join(old).strip():
            self._add(Write(self._path, "".join(line + "\n" for line in new), only_if_new=True))
        else:
            self._add(Replace(self._path, Replacement(old, new)))
        self._at = end + 1

    def _end_of_block(self, marker: str) -> int | None:
        """The closing marker as long as the opening one, or else the first. Others are the block's text."""
        first = None
        for at in range(self._at + 1, len(self._lines)):
            if closing := _REPLACE.match(self._lines[at]):
                if len(closing[1]) == len(marker):
                    return at
                first = first or at
            elif (opening := _SEARCH.match(self._lines[at])) and opening[1].startswith(marker[:-1]):
                break  # one mark short is a miscount; a much shorter marker is text
        return first

    def _read_diff(self) -> None:
        edits, self._at = read_diff(self._lines, self._at, self._path, self._known)
        self._path = edits[-1].path
        self._add(*edits, is_diff=True)

    def _read_fence(self, indent: str, marks: str, info: str) -> None:
        start = self._at = self._at + 1
        if self._in_fence and not info.strip():
            self._in_fence = False
            return
        if info.strip() and (path := self._name(re.split(r"[\s:=]", info.strip())[-1])):
            self._path, self._just_named = path, True
        end = self._end_of_fence(indent, marks)
        self._lines[start : end + 1] = [line.removeprefix(indent) for line in self._lines[start : end + 1]]
        body = self._lines[start:end]
        has_diff = any(starts_diff(body, at) for at in range(len(body)))
        if has_diff or any(map(_SEARCH.match, body)) or (body and _DELETE.match(body[0])):
            self._in_fence = True
        elif info.strip().lower() in ("diff", "patch"):
            self._in_fence = True
            if body:
                self._read_diff()
        elif end == len(self._lines):
            if self._just_named or "".join(body).strip():
                raise EditRefused(f"The fence at line {start} is never closed, so the reply is incomplete.")
        else:
            self._read_file(body, marks, info)
            self._at = end + 1

    def _end_of_fence(self, indent: str, marks: str) -> int:
        depth = 0
        for at in range(self._at, len(self._lines)):
            fence = _FENCE.match(self._lines[at])
            if fence and len(fence[1]) <= len(indent) and fence[2].startswith(marks):
                depth += 1 if fence[3].strip() else -1
                if depth < 0:
                    return at
        return len(self._lines)

    def _read_file(self, body: list[str], marks: str, info: str) -> None:
        if not (self._path and self._just_named):  # code that only illustrates
            if marks == self._file_fence and not info.strip():
                raise EditRefused(f"{self._path} seems to hold fences; put it in a longer one, such as ````.")
            return
        self._add(Write(self._path, "".join(line + "\n" for line in body), fenced=True))
        self._file_fence = marks
