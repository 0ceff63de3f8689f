"""Which of a recipe's files a stage's command reaches, as far as names and imports show."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

_WORD = re.compile(r"[\w-]+")
_FILE_NAME = re.compile(r"[\w-]+\.\w+")
_IMPORT = re.compile(r"^[ \t]*(?:from|import) (?:[^(\n]*\([^)]*|.*)", re.MULTILINE)


def files_reached(command: str, files: Mapping[str, bytes]) -> set[str]:
    """Those that the command names, and those that these name or import in turn."""
    reached: set[str] = set()
    waiting = [(command, command)]
    while waiting:
        text, modules = waiting.pop()
        names, stems = set(_FILE_NAME.findall(text)), set(_WORD.findall(modules))
        for path in files.keys() - reached:
            file = PurePosixPath(path)
            module = file.parent.name if file.stem in ("__init__", "__main__") else file.stem
            if file.name in names or (file.suffix in (".py", "") and module in stems):
                reached.add(path)
                text = files[path].decode(errors="replace")
                waiting.append((text, " ".join(_IMPORT.findall(text)) if file.suffix == ".py" else text))
    return reached
