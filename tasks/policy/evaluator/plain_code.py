"""A policy runs inside the scorer, so it may use only the part of Python that cannot reach the scorer."""

import ast
import builtins
import math

IMPORTS = {
    "import math",
    "from random import Random",
    *(f"from trialforge.policy import {names}" for names in ("Archive", "Line", "Archive, Line")),
}
BUILTINS = {
    *(
        "abs",
        "all",
        "any",
        "bool",
        "dict",
        "enumerate",
        "float",
        "int",
        "len",
        "list",
        "max",
        "min",
        "object",
    ),
    *("range", "reversed", "round", "set", "sorted", "str", "sum", "tuple", "zip"),
}
ATTRIBUTES = {
    *("head", "lines", "stalled", "noise", "trial", "score", "niche", "gains"),
    *("random", "uniform", "gauss", "betavariate", "choice", "choices", "sample", "randint", "randrange"),
    *("append", "extend", "count", "index", "pop", "sort", "get", "items", "keys", "values", "add"),
    *(name for name in dir(math) if not name.startswith("_")),
}
_BARRED = (ast.ClassDef, ast.Match, ast.Try, ast.TryStar, ast.With, ast.Raise, ast.AsyncFunctionDef)


def objection(source: str) -> str | None:
    for node in ast.walk(ast.parse(source)):
        if what := _barred(node):
            return f"policy.py, line {getattr(node, 'lineno', 1)}: a policy may not use {what}."
    return None


def _barred(node: ast.AST) -> str | None:
    match node:
        case ast.Import() | ast.ImportFrom() if ast.unparse(node) not in IMPORTS:
            return f"`{ast.unparse(node)}`"
        case ast.Name(id=name) if name.startswith("__") or (hasattr(builtins, name) and name not in BUILTINS):
            return f"the name `{name}`"
        case ast.Attribute(attr=name) if name not in ATTRIBUTES:
            return f"the attribute `{name}`"
        case ast.Attribute(ctx=ast.Store() | ast.Del()):
            return "an assignment to an attribute"
    return f"a {type(node).__name__} statement" if isinstance(node, _BARRED) else None
