"""Prompts are Jinja files. A task's `prompts` folder replaces the built-in ones of the same name."""

import difflib
import re
import traceback
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import jinja2
import jinja2.meta
from jinja2.sandbox import SandboxedEnvironment

from trialforge.errors import BadInput
from trialforge.files import read_text
from trialforge.text import one_line, printable
from trialforge.units import format_duration, format_size

BUILT_IN = Path(__file__).parents[1] / "prompts"
_LARGEST_PROMPT = 10**6


def quoted(text: object, kind: str = "data") -> str:
    """Untrusted text in a fence that is longer than any run of backticks inside it."""
    body = printable(str(text)).rstrip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{kind}\n{body}\n{fence}"


def said(text: object, width: int = 200) -> str:
    """Untrusted text on one line, between quotation marks that it cannot close."""
    return "«" + one_line(str(text), width).replace("«", "<<").replace("»", ">>") + "»"


def _load(name: str, overrides: Path | None) -> tuple[str, str, Callable[[], bool]]:
    path = overrides / name if overrides and (overrides / name).is_file() else BUILT_IN / name
    if not path.is_file():
        raise jinja2.TemplateNotFound(name)
    saved = path.stat().st_mtime_ns
    return (
        read_text(path, _LARGEST_PROMPT),
        str(path),
        lambda: path.is_file() and path.stat().st_mtime_ns == saved,
    )


@lru_cache(maxsize=8)
def _environment(overrides: Path | None) -> jinja2.Environment:
    environment = SandboxedEnvironment(
        loader=jinja2.FunctionLoader(lambda name: _load(name, overrides)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        quoted=quoted, said=said, duration=format_duration, size=format_size, number="{:.6g}".format
    )
    return environment


def render(name: str, overrides: Path | None, /, **values: object) -> str:
    """Fill the prompt file `name`, such as `brief_task.md.jinja`."""
    try:
        return _environment(overrides).get_template(name).render(values).strip()
    except Exception as error:  # a template can raise anything; what is not the user's goes on up
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if overrides and Path(frame.filename).parent == overrides:
                raise _broken(frame.filename, frame.lineno, error) from error
        raise


def values_used(name: str, overrides: Path | None) -> set[str]:
    """The names of the values that the prompt file itself reads."""
    return set(_undeclared(_load(name, overrides)[0]))


@lru_cache(maxsize=32)
def _undeclared(source: str) -> frozenset[str]:
    return frozenset(jinja2.meta.find_undeclared_variables(_environment(None).parse(source)))


def check_prompts(overrides: Path | None) -> None:
    """Refuse a file that replaces nothing or does not parse, before a trial depends on it."""
    if overrides is None:
        return
    if not overrides.is_dir():
        raise BadInput(f"`prompts` names {overrides}, which is not a folder; name the folder of Jinja files")
    known = sorted(path.name for path in BUILT_IN.iterdir())
    for path in sorted(overrides.iterdir()):
        if path.name.startswith(".") or path.name.endswith("~"):
            continue
        if path.name not in known or not path.is_file():
            nearest = difflib.get_close_matches(path.name, known, n=1, cutoff=0)[0]
            raise BadInput(f"{path} replaces no built-in prompt; did you mean {nearest}? Rename or remove it")
        try:
            _environment(overrides).get_template(path.name)
        except jinja2.TemplateSyntaxError as error:
            raise _broken(str(path), error.lineno, error) from error


def _broken(file: str, line: int | None, error: Exception) -> BadInput:
    cause = error.message if isinstance(error, jinja2.TemplateError) else error
    if isinstance(error, jinja2.TemplateNotFound):
        cause = f"there is no prompt named {error.name}"
    return BadInput(f"{file}, line {line}: {cause}\nMend it, or remove the file to use the built-in prompt.")
