"""Copies the user's recipe, as it lies on disk, into a tree. It only reads."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from trialforge.changes import EXECUTABLE, FILE
from trialforge.errors import BadInput
from trialforge.lineage.git.command import GitFailed, run_git
from trialforge.lineage.git.ignores import (
    Ignores,
    folders_above,
    is_clutter,
    is_git_folder,
    is_pattern,
    patterns,
    with_folders,
)
from trialforge.lineage.git.objects import Objects, TreeEntry
from trialforge.lineage.git.own_output import is_own_output
from trialforge.text import holds_secret, printable

MAX_FILES = 50_000
_CURE = "Name what the recipe does not need under `ignore`, and give large folders as `mounts`"


def snapshot_recipe(
    objects: Objects,
    folder: Path,
    ignore: Sequence[str],
    exclude: Sequence[Path],
    max_bytes: int,
    secrets: Sequence[str],
) -> str:
    if not folder.is_dir():
        raise BadInput(
            f"The recipe {folder} is not a folder. Set `recipe` to the folder that holds the code."
        )
    if malformed := [line for line in ignore if not is_pattern(line)]:
        raise BadInput(f"`ignore` takes gitignore-style patterns, such as runs/. Mend {malformed[0]!r}.")
    try:
        found = _within_limits(folder, _Recipe(folder, ignore, exclude).files(), max_bytes)
        entries = {
            path: TreeEntry(mode_of(status), objects.write("blob", _without_keys(folder / path, secrets)))
            for path, status in found.items()
        }
    except OSError as error:
        raise BadInput(
            f"Cannot read {printable(str(error.filename or folder))} in the recipe: {error.strerror}. "
            "Make it readable, or name it under `ignore`."
        ) from error
    return objects.write_tree(entries)


def _without_keys(file: Path, secrets: Sequence[str]) -> bytes:
    if holds_secret(content := file.read_bytes(), secrets):
        raise BadInput(
            f"{printable(str(file))} holds the value of a key from your environment, which candidates could read. "
            "Take the key out, or name the file under `ignore`."
        )
    return content


def mode_of(status: os.stat_result) -> int:
    return EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE


def _within_limits(
    folder: Path, files: Iterator[tuple[str, os.stat_result]], max_bytes: int
) -> dict[str, os.stat_result]:
    found = dict(file for file, _ in zip(files, range(MAX_FILES + 1), strict=False))
    if not found:
        raise BadInput(
            f"The recipe {folder} has no file to copy. Check `recipe`, `ignore` and its .gitignore files; "
            "the evaluator's `files` and the stages' `data` are left out, so keep them apart from the code."
        )
    if sum(status.st_size for status in found.values()) > max_bytes:
        largest = sorted(found, key=lambda path: -found[path].st_size)[:5]
        listing = ", ".join(f"{printable(path)} ({found[path].st_size:,} bytes)" for path in largest)
        raise BadInput(
            f"The recipe {folder} is over {max_bytes:,} bytes. Its largest files: {listing}. "
            f"{_CURE}, or raise `limits.recipe_size`."
        )
    if len(found) > MAX_FILES:
        last = printable(next(reversed(found)))
        raise BadInput(f"The recipe {folder} has over {MAX_FILES:,} files, such as {last}. {_CURE}.")
    return found


class _Recipe:
    def __init__(self, folder: Path, ignore: Sequence[str], exclude: Sequence[Path]) -> None:
        self._root = folder.resolve()
        self._unwanted = patterns(ignore)
        self._excluded = [Path(os.path.realpath(path)) for path in exclude]
        self._excluded_inodes = {_inode(path.stat()) for path in self._excluded if path.exists()}
        self._prefix, tracked = _tracked(self._root)
        self._tracked = with_folders(tracked)
        self._ignores = Ignores()
        for above, parent in zip(reversed(folders_above(self._prefix)), self._root.parents, strict=False):
            if self._prefix:
                self._read_gitignore(parent, above)

    def files(self) -> Iterator[tuple[str, os.stat_result]]:
        # Each folder comes with whether git ignores it, and the real folders that led to it.
        waiting: list[tuple[str, bool, tuple[Path, ...]]] = [("", False, (self._root,))]
        while waiting:
            folder, folder_ignored, trail = waiting.pop()
            self._read_gitignore(trail[-1], self._prefix + folder)
            for file in sorted(trail[-1].iterdir()):
                is_folder = file.is_dir()
                path = folder + file.name + ("/" if is_folder else "")
                if is_git_folder(file.name) or self._unwanted.match_file(path):
                    continue
                ignored = folder_ignored or self._ignores.names(self._prefix + path) or is_clutter(file)
                if (ignored and path not in self._tracked) or not file.exists():
                    continue
                real, status = file.resolve() if file.is_symlink() else file, file.stat()
                if self._is_excluded(real, status) or is_own_output(real):
                    continue
                if is_folder and not any(earlier.is_relative_to(real) for earlier in trail):
                    waiting.append((path, ignored, (*trail, real)))
                elif stat.S_ISREG(status.st_mode):
                    yield path, status

    def _read_gitignore(self, real: Path, folder: str) -> None:
        if (real / ".gitignore").is_file():
            self._ignores.add(folder, (real / ".gitignore").read_bytes())

    def _is_excluded(self, real: Path, status: os.stat_result) -> bool:
        if _inode(status) in self._excluded_inodes:
            return True
        inside = real.is_relative_to(self._root)
        if ".git" in (real.relative_to(self._root) if inside else real).parts:
            return True
        # A folder around the whole recipe does not exclude the recipe itself.
        return any(
            real.is_relative_to(path) and not (inside and path in self._root.parents)
            for path in self._excluded
        )


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _tracked(folder: Path) -> tuple[str, list[str]]:
    """The folder's place in the git repository that tracks it, and its files that are tracked."""
    try:
        listed = run_git(folder, "ls-files", "-z", as_user=True)
        prefix = run_git(folder, "rev-parse", "--show-prefix", as_user=True) if listed else b""
    except GitFailed:
        return "", []
    return os.fsdecode(prefix.removesuffix(b"\n")), os.fsdecode(listed).split("\0")[:-1]
