"""Reading the files that people save, and writing ours whole or not at all."""

import codecs
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from trialforge.errors import BadInput
from trialforge.units import format_size


def expand_home(path: str | Path) -> Path:
    """As in a shell, `~name` stays as it is where there is no such user. `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_text(path: Path, largest: int) -> str:
    """UTF-8, or UTF-16 with a byte-order mark, which is what Windows programs call Unicode."""
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}; check the path and its permissions") from error
    if len(data) > largest:
        raise BadInput(f"{path} is larger than the limit of {format_size(largest)}; is it the right file?")
    try:
        return data.decode(
            "utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        )
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from error


def write_whole(path: Path, text: str | Iterable[str]) -> None:
    """A reader sees the old text or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.writelines([text] if isinstance(text, str) else text)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
