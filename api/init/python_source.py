"""A Python file's syntax tree, for files that may not parse."""

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache


@lru_cache(maxsize=8)
def nodes(source: str) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # it may be written for a newer Python


def name_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def calls(source: str) -> Iterator[ast.Call]:
    return (node for node in nodes(source) if isinstance(node, ast.Call))


def modules(source: str) -> set[str]:
    """The dotted names that it imports, with each `from a import b` as `a` and `a.b`."""
    named = {alias.name for node in nodes(source) if isinstance(node, ast.Import) for alias in node.names}
    for node in nodes(source):
        if isinstance(node, ast.ImportFrom):
            named |= {node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)}
    return named
