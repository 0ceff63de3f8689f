"""The image for a task that names none, where the engine cannot mount this machine's Python.

It holds the same version of Python, and of each package that the task's code imports.
"""

import ast
import json
import re
import shlex
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from docker import APIClient

from trialforge.errors import BadInput, HarnessFault
from trialforge.sandbox.docker.dockerfile import built_image
from trialforge.sandbox.host.interpreter import Interpreter

_COMPILING = {"torch", "triton", "cython", "tensorflow"}
_NOT_CODE = {"site-packages", "node_modules", "__pycache__"}
# A package that came from a folder or an address has a direct_url.json. conda writes one for its own, too.
_LIST_PACKAGES = """
import importlib.metadata as metadata, json, sys
found, provided = {}, metadata.packages_distributions()
for module in json.loads(sys.argv[1]):
    for package in map(metadata.distribution, provided.get(module, [module.replace("_", "-")]
            if any(metadata.distributions(name=module)) else ())):
        local = package.read_text("direct_url.json") and (package.read_text("INSTALLER") or "").strip() != "conda"
        found[package.metadata["Name"]] = None if local else package.version.partition("+")[0]
print(json.dumps(found))
"""


def default_image(
    api: APIClient, interpreter: Interpreter, code: Iterable[Path], commands: Iterable[str]
) -> tuple[str, str]:
    """Its name, and a sentence that says what it holds."""
    packages = _packages(interpreter, {*_imported(code), *_started(commands)})
    pinned = sorted(f"{name}=={version}" for name, version in packages.items() if version)
    base = f"python:{'.'.join(interpreter.version.split('.')[:2])}-slim-bookworm"
    lines = [f"FROM {base}"]
    if _COMPILING & {name.lower() for name in packages}:
        lines.append("RUN apt-get update && apt-get install --yes --no-install-recommends g++")
    if pinned:
        lines.append(f"RUN python -m pip install --no-cache-dir {shlex.join(pinned)}")
    with tempfile.TemporaryDirectory(prefix="trialforge-image-") as folder:
        (dockerfile := Path(folder, "Dockerfile")).write_text("\n".join(lines) + "\n")
        try:
            name = built_image(api, dockerfile, (), called=f"the task's image from {base}")
        except BadInput as error:  # the task did not ask for it, so another sandbox may still do
            raise HarnessFault(str(error)) from error
    holds = " with ".join(filter(None, [base, ", ".join(pinned)]))
    local = sorted(name for name, version in packages.items() if not version and name != "trialforge")
    lacks = (
        f" It lacks {', '.join(local)}, which no index has; give the task a `dockerfile`." if local else ""
    )
    return name, f"This Docker engine cannot run this machine's Python, so stages run in {holds}.{lacks}"


def _packages(interpreter: Interpreter, modules: set[str]) -> dict[str, str | None]:
    """The installed packages that hold these modules, with the version of each that an index has."""
    words = [str(interpreter.executable), "-I", "-c", _LIST_PACKAGES, json.dumps(sorted(modules))]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise HarnessFault(f"{interpreter} cannot list its packages for an image; name one with --image")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _started(commands: Iterable[str]) -> Iterator[str]:
    """The programs and the `-m` modules of the stages' commands."""
    for command in commands:
        for word in re.findall(r"(?:^|[;&|(]|\s-m)\s*(?:\w+=\S*\s+)*([A-Za-z]\w*)", command, re.MULTILINE):
            yield "torch" if word == "torchrun" else word


def _imported(code: Iterable[Path]) -> Iterator[str]:
    for top in code:
        for file in top.rglob("*.py") if top.is_dir() else [top]:
            if any(part in _NOT_CODE or part.startswith(".") for part in file.relative_to(top).parts):
                continue
            with suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
                for node in ast.walk(ast.parse(file.read_bytes())):
                    if isinstance(node, ast.Import):
                        yield from (alias.name.partition(".")[0] for alias in node.names)
                    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                        yield node.module.partition(".")[0]
