"""An interpreter of this machine, and the folders that it needs."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trialforge.errors import BadInput
from trialforge.text import one_line

_DESCRIBE = """
import json, sys, sysconfig
prefixes = [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix]
libraries = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
print(json.dumps([sys.executable, sys.version.split()[0], prefixes, libraries]))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    version: str
    paths: tuple[Path, ...]
    """What must be mounted: its prefixes, and every link on the way to the program."""
    essentials: tuple[Path, ...]
    """Real paths that no mask may cover."""

    def __str__(self) -> str:
        return f"{self.executable} (Python {self.version})"


@cache
def find_interpreter(python: Path | None) -> Interpreter:
    program = python or Path(sys.executable)
    cure = "set `python` to an interpreter, such as .venv/bin/python"
    try:
        done = subprocess.run(
            [program, "-I", "-c", _DESCRIBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
            check=True,
        )
        executable, version, prefixes, libraries = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        said = getattr(error, "stderr", None) or b""
        why = getattr(error, "strerror", None) or one_line(said.decode(errors="replace"), 200) or "no answer"
        raise BadInput(f"{program} does not run as Python ({why}); {cure}") from error
    links = [Path(executable)]
    while links[-1].is_symlink():
        links.append(Path(os.path.normpath(links[-1].parent / links[-1].readlink())))
    folders = [Path(prefix) for prefix in prefixes]
    # A link may pass through another name of a prefix, and Python then looks for its library there.
    real = [folder.resolve() for folder in folders]
    aliases = [link.parent.parent for link in links if link.parent.parent.resolve() in real]
    paths = tuple(dict.fromkeys([*folders, *real, *aliases, *links]))
    essentials = {path.resolve() for path in (*paths, *map(Path, libraries))}
    return Interpreter(links[0], version, paths, tuple(essentials))
