"""Shows files that only root may read to a command that runs as another user."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from trialforge.errors import BadInput
from trialforge.sandbox.folders import Scratch, harness_user
from trialforge.units import format_size

_ENTRIES_CHECKED = 5000
_LARGEST_COPY = 10**9


def _entries(top: Path, skipped: Iterable[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    listings: list[Iterable[Path]] = [[top]]
    left_out = set(skipped)
    for path in chain.from_iterable(listings):
        if path not in left_out:
            yield path, (status := path.lstat())
            if stat.S_ISDIR(status.st_mode):
                listings.append(_listing(path))


def _listing(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as entries:  # read as needed: a data set can hold millions
        yield from (Path(entry.path) for entry in entries)


def readable(source: Path, scratch: Scratch, skipped: Iterable[Path] = ()) -> Path:
    """`source`, or a copy that all may read. What is `skipped` will be masked, so its mode is no matter."""
    if scratch.user == harness_user():
        return source
    for path, status in islice(_entries(source, skipped), _ENTRIES_CHECKED):
        needed = 0o005 if stat.S_ISDIR(status.st_mode) else 0o004
        if status.st_mode & needed != needed:
            private = path
            break
    else:
        return source
    size = 0
    for _, status in _entries(source, ()):
        if (size := size + status.st_size) > _LARGEST_COPY:
            raise BadInput(
                f"{private} is private, root's sandboxes run as another user, and {source} is too large "
                f"to copy (over {format_size(_LARGEST_COPY)}); run `chmod -R o+rX {source}`"
            )
    copy = scratch.root / f"copy-{len(list(scratch.root.iterdir()))}"
    for path, status in _entries(source, ()):
        twin = copy / path.relative_to(source)
        if stat.S_ISLNK(status.st_mode):
            twin.symlink_to(path.readlink())
        elif stat.S_ISDIR(status.st_mode):
            twin.mkdir()
            twin.chmod(0o755)
        else:
            shutil.copyfile(path, twin) if stat.S_ISREG(status.st_mode) else twin.touch()
            twin.chmod(0o755 if status.st_mode & 0o100 else 0o644)
    return copy
