"""The tools of a model in tools mode. They reach the checkout and the lineage, and nothing else."""

import math
from collections.abc import Callable
from typing import Any

import jsonschema
import yaml

from trialforge.agents.brief.templates import quoted
from trialforge.agents.editing.apply import Delete, Replace, Write, list_files, read_text
from trialforge.agents.editing.match import EditRefused, Replacement
from trialforge.agents.llm.draft import Draft
from trialforge.agents.model.response import Function, json_object
from trialforge.errors import BadInput
from trialforge.records import Failure
from trialforge.text import one_line, tail

LONGEST_RESULT = 12_000
_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}
_PARAMETERS: dict[str, dict[str, dict[str, str]]] = {
    "list": {},
    "read": {"path": _TEXT, "from_line": _INTEGER},
    "search": {"text": _TEXT},
    "edit": {"path": _TEXT, "old": _TEXT, "new": _TEXT},
    "write": {"path": _TEXT, "content": _TEXT},
    "delete": {"path": _TEXT},
    "check": {},
    "smoke": {},
    "trial": {"number": _INTEGER},
    "sql": {"query": _TEXT},
    "submit": {"hypothesis": _TEXT, "expected_change": {"type": "number"}},
}
_OPTIONAL = ("from_line", "expected_change")


def _schema(name: str) -> dict[str, Any]:
    required = [parameter for parameter in _PARAMETERS[name] if parameter not in _OPTIONAL]
    return {"type": "object", "properties": _PARAMETERS[name], "required": required}


class Tools:
    """Each method named after a tool returns what the model is told."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._bench = draft.bench

    def definitions(self) -> list[dict[str, Any]]:
        try:
            described = yaml.safe_load(self._draft.prompt("tools.yaml"))
            functions = [
                {"name": name, "description": str(described[name]), "parameters": _schema(name)}
                for name in _PARAMETERS
            ]
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise BadInput(
                f"llm_tools.yaml.jinja in {self._draft.brief.task.prompts} must be YAML with a description "
                f"for each of {', '.join(_PARAMETERS)}; mend it or remove it ({one_line(str(error), 200)})"
            ) from error
        return [{"type": "function", "function": function} for function in functions]

    def run(self, call: Function) -> str:
        if call.name not in _PARAMETERS:
            return self._refuse(f"There is no tool {call.name!r}; there are {', '.join(_PARAMETERS)}.")
        given = json_object(call.text)
        if given is None:
            return self._refuse("The arguments are not a JSON object.")
        arguments = {name: given[name] for name in _PARAMETERS[call.name] if given.get(name) is not None}
        tool: Callable[..., str] = getattr(self, f"_{call.name}")
        try:
            jsonschema.Draft202012Validator(_schema(call.name)).validate(arguments)
            return tool(**arguments)
        except jsonschema.ValidationError as error:
            return self._refuse(f"{error.json_path}: {one_line(error.message, 200)}")
        except EditRefused as refusal:
            return self._refuse(str(refusal))

    def _refuse(self, why: str) -> str:
        return f"Refused; nothing was changed.\n{_data(why)}"

    def _list(self) -> str:
        paths = list_files(self._bench.checkout)
        return _data(
            "\n".join(path + ("" if self._bench.may_edit(path) else " (read-only)") for path in paths)
        )

    def _read(self, path: str, from_line: float = 1) -> str:
        text = read_text(self._bench.checkout, path)
        if text is None:
            return self._refuse(f"{path} does not exist; `list` shows what does.")
        first = max(1, int(from_line))
        rest = "\n".join(text.split("\n")[first - 1 :])
        if len(rest) <= LONGEST_RESULT:
            return _data(rest)
        shown = rest[:LONGEST_RESULT].rsplit("\n", 1)[0]
        following = first + shown.count("\n") + 1
        return f"{_data(shown)}\nThe file goes on at line {following}."

    def _search(self, text: str) -> str:
        """Plain text, since a regular expression can run for ever."""
        wanted, hits = text.lower(), []
        for path in list_files(self._bench.checkout):
            try:
                lines = (read_text(self._bench.checkout, path) or "").split("\n")
            except EditRefused:  # not text
                continue
            hits += [
                f"{path}:{at}: {line[:200]}" for at, line in enumerate(lines, 1) if wanted in line.lower()
            ]
            if len(hits) > LONGEST_RESULT:
                break
        return _data("\n".join(hits)) if hits else "No line holds that text."

    def _edit(self, path: str, old: str, new: str) -> str:
        if not old:
            return self._change(Write(path, new, only_if_new=True))
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
        new_lines = tuple(new.removesuffix("\n" if old.endswith("\n") else "").split("\n")) if new else ()
        return self._change(Replace(path, Replacement(tuple(old.removesuffix("\n").split("\n")), new_lines)))

    def _write(self, path: str, content: str) -> str:
        return self._change(Write(path, content))

    def _delete(self, path: str) -> str:
        return self._change(Delete(path))

    def _change(self, edit: Replace | Write | Delete) -> str:
        return f"Changed {', '.join(self._draft.apply([edit]))}."

    def _check(self) -> str:
        return _verdict(self._bench.check())

    def _smoke(self) -> str:
        return _verdict(self._bench.smoke())

    def _trial(self, number: float) -> str:
        trial = self._bench.trial(int(number)) if number >= 0 else None
        if trial is None:
            return self._refuse(f"There is no trial {number}.")
        return self._draft.prompt(
            "trial.md",
            trial=trial,
            feedback=_capped(trial.failure.feedback if trial.failure else trial.feedback, 2000),
            diff=_capped(trial.diff, LONGEST_RESULT // 2),
            log=tail(trial.evaluations[-1].log_tail if trial.evaluations else "", LONGEST_RESULT // 4),
        )

    def _sql(self, query: str) -> str:
        return _data(self._bench.query(query.encode(errors="replace").decode()))

    def _submit(self, hypothesis: str, expected_change: float = math.nan) -> str:
        self._draft.hypothesis = hypothesis.strip() or self._draft.hypothesis
        if abs(expected_change) < 1e300:
            self._draft.expected_change = expected_change
        if not self._draft.landed:
            return self._draft.send_back("no_edit", "it submitted without an edit")
        return self._draft.submit()


def _capped(text: str, characters: int) -> str:
    return (
        text
        if len(text) <= characters
        else f"{text[:characters]}\n[{len(text) - characters:,} more characters]"
    )


def _data(text: str) -> str:
    return quoted(_capped(text, LONGEST_RESULT))


def _verdict(failure: Failure | None) -> str:
    return f"Failed: {failure.label}.\n{_data(failure.feedback)}" if failure else "Passed."
