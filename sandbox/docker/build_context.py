"""The files that the build of a task's Dockerfile may see: those that it copies, without the hidden ones."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from docker.utils.build import PatternMatcher

from trialforge.errors import BadInput

_CONTINUATION = re.compile(r"\\[ \t]*\r?\n")
_COMMENT = re.compile(r"^[ \t]*(#.*)?\r?\n", re.MULTILINE)
_COPY = re.compile(r"^\s*(?:COPY|ADD)((?:\s+--\S+)*)\s+(.+)", re.IGNORECASE | re.MULTILINE)
_NOT_PLAIN = re.compile(r"""[$"'\\`^]|\*\*|\.\.""")


@dataclass(frozen=True)
class BuildContext:
    folder: Path
    entries: tuple[Path, ...]
    """Files, folders and links, in order. No link was followed."""
    withheld: tuple[Path, ...]
    """What the Dockerfile would have copied, were it not hidden."""


def build_context(dockerfile: Path, hidden: Iterable[Path]) -> BuildContext:
    """Only what is copied counts, so a data set or a new goal beside the Dockerfile changes nothing."""
    folder, secret = dockerfile.parent.resolve(), {path.resolve() for path in hidden}
    withheld: set[Path] = set()

    def walk(path: Path) -> Iterator[Path]:
        if not secret.isdisjoint((path, *path.parents)):
            withheld.add(path)
            return
        is_folder = path.is_dir() and not path.is_symlink()
        if path != folder and ignored.matches(cast(Path, str(path.relative_to(folder)))):
            if not any(
                pattern.exclusion for pattern in ignored.patterns[:-1]
            ):  # the last is the matcher's own
                return
        elif path != folder and (is_folder or path.is_symlink() or path.is_file()):
            yield path
        for child in path.iterdir() if is_folder else ():
            yield from walk(child)

    try:
        ignored = PatternMatcher(_ignored(folder / ".dockerignore"))
        found = {path for top in _copied(dockerfile, folder) for path in walk(top)}
    except OSError as error:
        raise unreadable(dockerfile, error) from error
    return BuildContext(folder, tuple(sorted(found - {folder / ".dockerignore"})), tuple(sorted(withheld)))


def unreadable(dockerfile: Path, error: OSError) -> BadInput:
    return BadInput(
        f"{dockerfile}: cannot read {error.filename} ({error.strerror}); "
        "`dockerfile` must name a file, and all that it copies must be readable"
    )


def _ignored(file: Path) -> list[str]:
    lines = os.fsdecode(file.read_bytes()).splitlines() if file.is_file() else []
    return [line.strip() for line in lines if not line.startswith("#")]


def _copied(dockerfile: Path, folder: Path) -> list[Path]:
    """The sources of COPY and ADD. The whole folder, where only Docker can say what one of them means."""
    text = os.fsdecode(dockerfile.read_bytes())
    if re.search(r"^#\s*escape\s*=", text, re.IGNORECASE | re.MULTILINE):
        return [folder]
    found: list[Path] = []
    for flags, arguments in _COPY.findall(_CONTINUATION.sub("", _COMMENT.sub("", text))):
        for source in () if "--from" in flags else _words(arguments)[:-1]:
            if _NOT_PLAIN.search(source) or not (pattern := Path(source.lstrip("/"))).parts:
                return [folder]
            found += folder.glob(str(pattern))
    return found if all(os.path.realpath(path) == str(path) for path in found) else [folder]


def _words(arguments: str) -> list[str]:
    try:
        return (
            [str(word) for word in json.loads(arguments)] if arguments.startswith("[") else arguments.split()
        )
    except ValueError:
        return arguments.split()
