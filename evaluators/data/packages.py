"""The packages of the stages' interpreter, since an upgrade can move every score."""

from collections.abc import Mapping

from trialforge.config.task import Task
from trialforge.sandbox.host.interpreter import find_interpreter
from trialforge.text import one_line

_INSTALLERS = {"trialforge", "pip", "setuptools", "wheel", "uv"}


def installed_packages(task: Task) -> dict[str, str]:
    """Versions by name. Empty where an image brings the interpreter."""
    if task.image or task.dockerfile:
        return {}
    interpreter = find_interpreter(task.python)
    # The folders' names, since reading each package's metadata would take longer than a small evaluation.
    folders = sorted(folder for library in interpreter.essentials for folder in library.glob("*.dist-info"))
    versions = dict(folder.stem.lower().partition("-")[::2] for folder in folders)
    return {name: versions[name] for name in sorted(versions.keys() - _INSTALLERS)} | {
        "python": interpreter.version
    }


def changed_packages(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """One entry for a message, or none. A package that was only added changes nothing that ran before."""
    moved = [
        f"{name} {version} is now {now.get(name, 'gone')}"
        for name, version in before.items()
        if now and now.get(name) != version
    ]
    return [f"the interpreter's packages ({one_line(', '.join(moved), 200)})"] if moved else []
