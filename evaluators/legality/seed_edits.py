"""Recognises an edit that changes a seed and nothing else: its gain could only be luck."""

import ast
import re
from collections.abc import Sequence

from trialforge.changes import Change
from trialforge.evaluators.legality.fingerprint import canonical, fingerprint
from trialforge.source.syntax import python_tree

SEED_NAME = re.compile(r"(?i:(^|[_.-])(seed|random[_-]state)|PYTHONHASHSEED)$|[a-z]Seed$")
SEEDING = {"seed", "manual_seed", "manual_seed_all", "set_seed", "set_random_seed", "seed_everything"}
GENERATORS = {"default_rng", "RandomState", "Random", "PRNGKey", "SeedSequence", "PCG64", "MT19937"}
SEED_IN_TEXT = re.compile(
    rb"""((?<![a-z0-9])(?:seed|random[_-]state)["']?[ \t]*[=:(][ \t]*["']?|-seed[ \t]+)-?\d+(?![\w.])""",
    re.IGNORECASE,
)
_SEED = ast.Name("<seed>", ast.Load())


def only_reseeded(changes: Sequence[Change]) -> Change | None:
    """The first file whose seed changed, if nothing but seeds, comments and layout did."""
    reseeded = []
    for change in changes:
        if change.before is None or change.after is None or change.before == change.after:
            return None
        if fingerprint({change.path: change.before}) == fingerprint({change.path: change.after}):
            continue
        if _without_seeds(change.path, change.before) != _without_seeds(change.path, change.after):
            return None
        reseeded.append(change)
    return reseeded[0] if reseeded else None


def _without_seeds(path: str, content: bytes) -> str:
    if (tree := python_tree(path, content)) is not None:
        try:
            return canonical(_BlankSeeds().visit(tree), docstrings=b"__doc__" in content)
        except RecursionError:
            pass  # too deep to visit, so it is compared as text
    return fingerprint({path: SEED_IN_TEXT.sub(rb"\g<1>0", content)})


def name_of(node: ast.AST | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
        case ast.Subscript(slice=key):
            return name_of(key)
    return ""


def _names_a_seed(node: ast.AST | None) -> bool:
    return SEED_NAME.search(name_of(node)) is not None


def _is_number(node: ast.AST | None) -> bool:
    """Whether it is made of whole numbers and seeds alone."""
    match node:
        case ast.Constant(value=value):
            return value is None or type(value) is int or (isinstance(value, str) and value.isdigit())
        case ast.BinOp(left=left, right=right):
            return _is_number(left) and _is_number(right)
        case ast.UnaryOp(operand=operand):
            return _is_number(operand)
    return node is _SEED


class _BlankSeeds(ast.NodeTransformer):
    """Turns every seed into one placeholder, and drops the statements and keywords that only set one."""

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if all(map(_names_a_seed, targets)) and _is_number(node.value):
            node.value = _SEED
        return node

    visit_AnnAssign = visit_Assign

    def visit_Name(self, node: ast.Name | ast.Attribute | ast.Subscript) -> ast.AST:
        return _SEED if isinstance(node.ctx, ast.Load) and _names_a_seed(node) else self.generic_visit(node)

    visit_Attribute = visit_Subscript = visit_Name

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return _SEED if _SEED in (node.left, node.right) and _is_number(node) else node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self.generic_visit(node)
        return ast.Pass() if node.value is _SEED else node

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        for place, key in enumerate(node.keys):
            if _names_a_seed(key) and _is_number(node.values[place]):
                node.values[place] = _SEED
        return node

    def visit_arguments(self, node: ast.arguments) -> ast.AST:
        self.generic_visit(node)
        positional = [*node.posonlyargs, *node.args]
        for arguments, defaults in ((positional, node.defaults), (node.kwonlyargs, node.kw_defaults)):
            for place in range(-len(defaults), 0):
                if SEED_NAME.search(arguments[place].arg) and _is_number(defaults[place]):
                    defaults[place] = _SEED
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        called, function = node.func, name_of(node.func)
        if function == "range":  # a range of seeds sizes an ensemble
            return node
        self.generic_visit(node)
        if node.func is _SEED:  # `train_one_seed(...)` is no seed
            node.func = called
        about_a_seed = any(map(_names_a_seed, node.args))
        node.keywords = [each for each in node.keywords if not _passes_a_seed(each, about_a_seed)]
        if function in ("get", "getenv") and about_a_seed and all(map(_is_number, node.args[1:])):
            return _SEED
        if node.keywords or not all(map(_is_number, node.args)):
            return node
        if function in GENERATORS:
            node.args = []
        return _SEED if function in SEEDING or (function == "int" and _SEED in node.args) else node


def _passes_a_seed(keyword: ast.keyword, about_a_seed: bool) -> bool:
    named = SEED_NAME.search(keyword.arg or "") is not None or (about_a_seed and keyword.arg == "default")
    return named and _is_number(keyword.value)
