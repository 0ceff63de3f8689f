"""The task's own rules for an edit. Each check gives the line and the problem, or None."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from trialforge.changes import Change
from trialforge.source.evolve_blocks import outside_evolve_blocks
from trialforge.source.syntax import python_tree
from trialforge.text import one_line

_MARKER = re.compile(r"(?:#|//|/\*|--|;|%)\s*trialforge:\s*(un)?freeze\b")


class Breach(NamedTuple):
    line: int
    problem: str


class _Region(NamedTuple):
    start: int
    lines: list[str]


def lines_of(content: bytes | None) -> list[str]:
    return [line.decode("utf-8-sig", "replace") for line in (content or b"").splitlines()]


def added_lines(change: Change) -> Iterator[tuple[int, str]]:
    """A line that only moved is not added; one more copy of it is."""
    old = Counter(lines_of(change.before))
    for number, line in enumerate(lines_of(change.after), 1):
        old[line] -= 1
        if old[line] < 0:
            yield number, line


def forbidden_pattern(change: Change, patterns: Sequence[str]) -> Breach | None:
    for number, line in added_lines(change) if patterns else ():
        for pattern in patterns:
            if re.search(pattern, line):
                return Breach(
                    number,
                    f"`{one_line(line, 200)}` matches `{pattern}` of the task's `forbidden_patterns`. "
                    "Make the edit without it.",
                )
    return None


def forbidden_import(change: Change, forbidden: Sequence[str]) -> Breach | None:
    if not forbidden or not change.path.endswith(".py"):
        return None
    before, after = (sorted(_imports(change.path, content)) for content in (change.before, change.after))
    for module in forbidden:
        old, new = (
            [line for line, name in found if f"{name}.".startswith(f"{module}.")] for found in (before, after)
        )
        if new and not old:
            return Breach(
                new[0], f"it imports `{module}`, one of the task's `forbidden_imports`. Do without it."
            )
    return None


def _imports(path: str, content: bytes | None) -> Iterator[tuple[int, str]]:
    if (tree := python_tree(path, content)) is not None:
        yield from (
            (node.lineno, name) for node in _statements_and_calls(tree) for name in _imported_by(node)
        )
        return
    for number, line in enumerate(lines_of(content), 1):  # a newer Python's file: what parses line by line
        if "import" in line and (tree := python_tree(path, line.strip().encode())):
            yield from ((number, name) for node in _statements_and_calls(tree) for name in _imported_by(node))


def _statements_and_calls(tree: ast.AST) -> Iterator[ast.stmt | ast.Call]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.Call))


def _imported_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names=names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module=module, names=names, level=0):
            return [f"{module}.{alias.name}" for alias in names]
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in (
            "__import__",
            "import_module",
        ):
            named = {keyword.arg: keyword.value for keyword in node.keywords}
            modules = _literals(node.args[0] if node.args else named.get("name"))
            members = _literals(node.args[3] if len(node.args) > 3 else named.get("fromlist"))
            return [f"{module}.{member}" for module in modules for member in ["", *members]]
    return []


def _literals(node: ast.expr | None) -> list[str]:
    parts = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def thawed_region(change: Change) -> Breach | None:
    before, after = _regions(change.before), _regions(change.after)
    cure = "Leave the lines from `trialforge: freeze` to `trialforge: unfreeze` as and where they are."
    for old, new in zip_longest(before, after):
        if old is None:
            return Breach(
                new.start, "it adds a frozen region, which only the task's owner may. Drop the marker."
            )
        if new is None:
            return Breach(old.start, f"it removes a frozen region. {cure}")
        for offset, (was, now) in enumerate(zip_longest(old.lines, new.lines)):
            if was != now:
                return Breach(new.start + offset, f"it changes a frozen region. {cure}")
    if before:
        old_tree, new_tree = python_tree(change.path, change.before), python_tree(change.path, change.after)
        for old, new in zip(before, after, strict=True):
            if old_tree and new_tree and _setting(old_tree, old) != _setting(new_tree, new):
                return Breach(new.start, f"it puts a frozen region into a string or another block. {cure}")
    return None


def outside_evolve_block(change: Change) -> Breach | None:
    before, after = (outside_evolve_blocks(lines_of(content)) for content in (change.before, change.after))
    for (old_line, old), (new_line, new) in zip_longest(before, after, fillvalue=(0, None)) if before else ():
        if old != new:
            return Breach(
                new_line or old_line,
                "only the lines between `EVOLVE-BLOCK-START` and `EVOLVE-BLOCK-END` of this file may change.",
            )
    return None


def _regions(content: bytes | None) -> list[_Region]:
    """With their markers. One that is never closed runs to the end of the file."""
    regions: list[_Region] = []
    frozen = False
    for number, line in enumerate(lines_of(content), 1):
        marker = _MARKER.search(line)
        if marker and not marker[1] and not frozen:
            regions.append(_Region(number, []))
            frozen = True
        if frozen:
            regions[-1].lines.append(line)
            frozen = not (marker and marker[1])
    return regions


def _setting(tree: ast.AST, region: _Region) -> list[tuple[int, str]]:
    """Each statement that starts in the region, with the blocks around it."""
    found = []
    waiting = [(tree, "")]
    while waiting:
        node, around = waiting.pop()
        if isinstance(node, ast.stmt) and 0 <= node.lineno - region.start < len(region.lines):
            found.append((node.lineno - region.start, around))
        inside = f"{around}/{type(node).__name__} {getattr(node, 'name', '')}"
        waiting += [
            (child, inside) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)
        ]
    return sorted(found)
