"""Reads an edit before any compute is spent on it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from pathspec import GitIgnoreSpec

from trialforge.changes import EXECUTABLE, FILE, LINK, Change, is_binary
from trialforge.config import parameters
from trialforge.config.task import Task
from trialforge.errors import BadInput
from trialforge.evaluators.legality import rules
from trialforge.evaluators.legality.seed_edits import only_reseeded
from trialforge.records import Failure
from trialforge.source.syntax import LARGEST_PARSED, syntax_error
from trialforge.text import one_line
from trialforge.units import format_size


def may_edit(task: Task, editable: Sequence[str] | None) -> Callable[[str], bool]:
    """Whether a specialist with its own `editable` may change a path of the recipe."""
    try:
        specs = [GitIgnoreSpec.from_lines(lines) for lines in (task.editable, editable) if lines is not None]
    except (ValueError, re.error) as error:
        raise BadInput(f"`editable` takes gitignore-style patterns, such as *.py. {error}") from error
    return lambda path: _is_plain(path) and all(spec.match_file(path) for spec in specs)


def check_edit(changes: Sequence[Change], task: Task, editable: Sequence[str] | None) -> Failure | None:
    if not changes:
        return Failure(label="no_edit", feedback="No file changed. Edit at least one of the editable files.")
    if refusal := next(_wrong_files(changes, task, editable), None):
        return Failure(label="illegal_edit", feedback=refusal)
    if oversized := _oversized(changes, task.limits.diff_size):
        return oversized
    if refusal := next(_broken_rules(changes, task), None):
        return Failure(label="illegal_edit", feedback=refusal)
    if error := next(_syntax_errors(changes), None):
        return Failure(label="preflight_crash", feedback=f"Syntax error in {error}\nThe file must parse.")
    return None


def _is_plain(path: str) -> bool:
    return not any(part in ("", ".", "..") or part.lower().startswith(".git") for part in path.split("/"))


def _wrong_files(changes: Sequence[Change], task: Task, editable: Sequence[str] | None) -> Iterator[str]:
    in_task, in_own = may_edit(task, None), may_edit(task, editable)
    for change in changes:
        path = one_line(change.path, 200)
        if not _is_plain(change.path):
            yield f"{path}: git's own files (.git*), and paths that leave the recipe, may not be edited."
        elif not in_own(change.path):
            whose, allowed = (
                ("this specialist's", editable) if in_task(change.path) else ("the task's", task.editable)
            )
            yield f"{path}: it is outside {whose} `editable`. Change only: {', '.join(allowed or ())}"
        elif change.after is not None and change.mode not in (FILE, EXECUTABLE):
            kind = "link" if change.mode == LINK else "submodule"
            yield f"{path}: it is a {kind}. Add only regular files."
        elif change.path.endswith(".py") and len(change.after or b"") > LARGEST_PARSED:
            yield (
                f"{path}: a Python file over {format_size(LARGEST_PARSED)} cannot be checked, so it may not be "
                "edited. Make the edit in a smaller file."
            )
        elif is_binary(change.after):
            line = (change.after or b"").partition(b"\0")[0].count(b"\n") + 1
            yield f"{path}, line {line}: a null byte makes this a binary file. An edit may write only text."


def _oversized(changes: Sequence[Change], limit: int) -> Failure | None:
    sizes = {change.path: _diff_size(change) for change in changes}
    if (size := sum(sizes.values())) <= limit:
        return None
    return Failure(
        label="illegal_edit",
        feedback=f"{one_line(max(sizes, key=sizes.__getitem__), 200)}: the edit adds and removes "
        f"{size:,} bytes of lines, and `limits.diff_size` is {limit:,}. Make a smaller edit.",
        measured=size,
        limit=limit,
    )


def _diff_size(change: Change) -> int:
    lines = Counter((change.after or b"").splitlines(keepends=True))
    lines.subtract((change.before or b"").splitlines(keepends=True))
    return sum(len(line) * abs(count) for line, count in lines.items())


def _broken_rules(changes: Sequence[Change], task: Task) -> Iterator[str]:
    for change in changes:
        is_values = task.parameters and change.path == parameters.PARAMETERS_FILE
        if is_values and (problem := parameters.refusal(task.parameters, change.before, change.after)):
            yield f"{change.path}: {problem}"
        if breach := (
            rules.thawed_region(change)
            or rules.outside_evolve_block(change)
            or rules.forbidden_import(change, task.rules.forbidden_imports)
            or rules.forbidden_pattern(change, task.rules.forbidden_patterns)
        ):
            yield f"{one_line(change.path, 200)}, line {breach.line}: {breach.problem}"
    if reseeded := only_reseeded(changes):
        added = [number for number, text in rules.added_lines(reseeded) if not text.lstrip().startswith("#")]
        yield (
            f"{one_line(reseeded.path, 200)}{f', line {added[0]}' if added else ''}: the edit changes only a "
            "seed, so a better score would be luck. Change how the recipe works."
        )


def _syntax_errors(changes: Sequence[Change]) -> Iterator[str]:
    for change in changes:
        error = change.after is not None and syntax_error(change.path, change.after)
        # A file that never parsed here may be written for a newer Python, or be a template.
        if error and (change.before is None or syntax_error(change.path, change.before) is None):
            yield error
