"""Reads unified diffs, from git or from a model. A hunk's body counts; its header is only a hint."""

import codecs
import re
from collections.abc import Collection

from trialforge.agents.editing.apply import Delete, Edit, Rename, Replace, Write
from trialforge.agents.editing.match import EditRefused, Replacement

_HUNK = re.compile(r"@@+ *-(\d{1,9})(?:,(\d{1,9}))? +\+\d+(?:,(\d{1,9}))?")
_END_OF_HUNK = re.compile(r"@@|diff |```|~~~|<{3,} *SEARCH|DELETE |\*\*\* ")
_CHANGE = re.compile(r"(?![-+] \S|-{3,}$)[-+]")  # neither a list's item nor a rule
_GIT_HEADER = re.compile(r"(index|similarity index|(new|deleted) file mode|rename (from|to)) (.*)")
_UNSUPPORTED = re.compile(r"GIT binary patch|Binary files |old mode |copy from ")
_NOWHERE = "/dev/null"


def starts_diff(lines: list[str], at: int) -> bool:
    return lines[at].startswith(("diff --git ", "@@")) or _names_files(lines, at)


def read_diff(lines: list[str], at: int, path: str | None, known: Collection[str]) -> tuple[list[Edit], int]:
    """One file's edits from line `at`, and the line after them. `path` serves where no header names one."""
    edits: list[Edit] = []
    old = new = path
    if lines[at].startswith("diff --git "):
        edits, at = _read_git_header(lines, at)
        if not _names_files(lines, at):
            return edits, at
        edits = [edit for edit in edits if isinstance(edit, Rename)]
    if _names_files(lines, at):
        old, new = (_path(line[4:], known) for line in lines[at : at + 2])
        at += 2
    path = old if old in known and new not in known and not edits else new

    hunks: list[Replacement] = []
    growth = 0
    while at < len(lines) and (not hunks or lines[at].startswith("@@")):
        hunk, at = _read_hunk(lines, at, growth)
        hunks.append(hunk)
        growth += len(hunk.new) - len(hunk.old)
    if old and new == _NOWHERE:
        return [Delete(old)], at
    if not hunks or not all(hunk.old or hunk.new for hunk in hunks):
        raise EditRefused(f"The diff of {path or 'a file'} stops before its lines; send it whole.")
    if new and old == _NOWHERE:
        text = "".join(line + "\n" for hunk in hunks for line in hunk.new)
        return [Write(new, text[:-1] if hunks[-1].final_newline is False else text, only_if_new=True)], at
    return edits + [Replace(path, hunk) for hunk in hunks], at


def _names_files(lines: list[str], at: int) -> bool:
    return [line[:4] for line in lines[at : at + 2]] == ["--- ", "+++ "]


def _path(text: str, known: Collection[str] = ()) -> str:
    name = text.split("\t")[0].strip()
    if re.fullmatch(r'"([^\\]|\\[0-3][0-7]{2}|\\["\\])*"', name):  # git's quoting of unusual bytes
        name = codecs.decode(name[1:-1].encode(errors="replace"), "unicode_escape")
        name = name.encode("latin-1").decode(errors="replace")
    if name.startswith(("a/", "b/")) and (name[2:] in known or name not in known):
        return name[2:]
    return name


def _read_git_header(lines: list[str], at: int) -> tuple[list[Edit], int]:
    """What git says with no hunk: a rename, or an empty file made or deleted."""
    both = lines[at].removeprefix("diff --git ")
    path = _path(both[len(both) // 2 :])
    said: dict[str, str] = {}
    at += 1
    while at < len(lines) and (match := _GIT_HEADER.fullmatch(lines[at])):
        said[match[1]] = match[4]
        at += 1
    if at < len(lines) and _UNSUPPORTED.match(lines[at]):
        raise EditRefused(f"{path}: binary files, copies and file modes cannot be edited; change text only.")
    if "rename from" in said and "rename to" in said:
        source, target = said["rename from"], said["rename to"]
        return [Rename(_path(source, [source]), _path(target, [target]))], at
    if "new file mode" in said:
        return [Write(path, "", only_if_new=True)], at
    if "deleted file mode" in said:
        return [Delete(path)], at
    if not _names_files(lines, at):
        raise EditRefused(f"The diff of {path} has no `---` and `+++` lines; send it whole.")
    return [], at


def _read_hunk(lines: list[str], at: int, growth: int) -> tuple[Replacement, int]:
    header = _HUNK.match(lines[at])
    at += lines[at].startswith("@@")
    end = _end_of_hunk(lines, at)
    body = lines[at:end]
    while body and not body[-1]:
        body.pop()

    old: list[str] = []
    new: list[str] = []
    final_newline, sign = None, ""
    for line in body:
        if line.startswith("\\"):  # "No newline at end of file", said of the line above
            final_newline = sign == "-"
            continue
        sign = line[:1]
        text = line[1:] if sign in " +-" else line
        if sign != "+":
            old.append(text)
        if sign != "-":
            new.append(text)
    if header is None:
        return Replacement(tuple(old), tuple(new), None, final_newline), end
    if end == len(lines) and sign == "-" and len(new) < int(header[3] or 1):
        raise EditRefused("The diff stops in the middle of its last hunk; send it whole.")
    start = int(header[1]) - bool(old) + growth
    trusted = bool(old) or header[2] == "0"  # lines with no context go where an exact header says
    return Replacement(tuple(old), tuple(new), start if trusted else None, final_newline), end


def _end_of_hunk(lines: list[str], start: int) -> int:
    """Prose may follow a hunk; but an unmarked line above a change is context that lost its space."""
    prose = None
    for at in range(start, len(lines)):
        if _END_OF_HUNK.match(lines[at]) or _names_files(lines, at):
            return at if prose is None else prose
        if _CHANGE.match(lines[at]):
            prose = None
        elif prose is None and lines[at][:1] not in " +-\\":
            prose = at
    return len(lines) if prose is None else prose
