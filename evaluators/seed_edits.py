"""Recognises an edit that changes a seed and nothing else: its gain could only be luck."""

import ast
import re
from collections.abc import Sequence

from trialforge.changes import Change
from trialforge.evaluators.fingerprint import canonical, fingerprint
from trialforge.evaluators.syntax import python_tree

_SEED_NAME = re.compile(r"(?i:(^|[_.-])(seed|random[_-]state)|PYTHONHASHSEED)$|[a-z]Seed$")
_SEEDING = {"seed", "manual_seed", "manual_seed_all", "set_seed", "set_random_seed", "seed_everything"}
_GENERATORS = {"default_rng", "RandomState", "Random", "PRNGKey", "SeedSequence", "PCG64", "MT19937"}
_SEED_IN_TEXT = re.compile(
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
    return fingerprint({path: _SEED_IN_TEXT.sub(rb"\g<1>0", content)})


def _name(node: ast.AST | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
        case ast.Subscript(slice=key):
            return _name(key)
    return ""


def _names_a_seed(node: ast.AST | None) -> bool:
    return _SEED_NAME.search(_name(node)) is not None


def _is_number(node: ast.AST | None) -> bool:
    """Whether it is made of whole numbers and seeds alone."""
    match node:
        case ast.Constant(value=value):
            return value is None or type(value) is int or (isinstance(value, str) and value.isdigit())
        case ast.BinOp(left=left, right=right):
            return _is_number(left) and _is_number(right)
        case ast.UnaryOp(operand=operand):
            return _is_number(operand)
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return all(map(_is_number, parts))
    return node is _SEED


class _BlankSeeds(ast.NodeTransformer):
    """Turns every seed into the same placeholder, from the leaves up."""

    def visit(self, node: ast.AST) -> ast.AST:
        match node:  # a target's name is read before it is blanked
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if _names_a_seed(target):
                node.value = self._blanked(node.value and self.visit(node.value))  # type: ignore[assignment]
                return node
        self.generic_visit(node)
        match node:
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) | ast.Subscript(ctx=ast.Load()):
                return _SEED if _names_a_seed(node) and _name(node) not in _SEEDING - {"seed"} else node
            case ast.BinOp() if _is_number(node) and _SEED in (node.left, node.right):
                return _SEED
            case ast.Call():
                return self._call(node)
            case ast.Expr(value=value) if value is _SEED:
                return ast.Pass()
            case ast.Dict(keys=keys, values=values):
                values[:] = [
                    _SEED if _names_a_seed(key) and _is_number(value) else value
                    for key, value in zip(keys, values, strict=True)
                ]
            case ast.arguments():
                self._defaults(node)
        return node

    @staticmethod
    def _blanked(node: ast.AST | None) -> ast.AST | None:
        return _SEED if _is_number(node) else node

    @staticmethod
    def _call(call: ast.Call) -> ast.AST:
        function = "seed" if call.func is _SEED else _name(call.func)
        about_a_seed = any(map(_names_a_seed, call.args))
        seed_keywords = {"default"} if about_a_seed else set()
        call.keywords = [
            keyword
            for keyword in call.keywords
            if not (
                _is_number(keyword.value)
                and (keyword.arg in seed_keywords or _SEED_NAME.search(keyword.arg or ""))
            )
        ]
        numbers_alone = not call.keywords and all(map(_is_number, call.args))
        if function in _SEEDING and numbers_alone:
            return _SEED
        if function in _GENERATORS and numbers_alone:
            call.args = []
        if function == "int" and call.args == [_SEED]:
            return _SEED
        if function in ("get", "getenv") and about_a_seed and all(map(_is_number, call.args[1:])):
            return _SEED
        return call

    @staticmethod
    def _defaults(signature: ast.arguments) -> None:
        positional = [*signature.posonlyargs, *signature.args]
        for place in range(-len(signature.defaults), 0):
            if _SEED_NAME.search(positional[place].arg) and _is_number(signature.defaults[place]):
                signature.defaults[place] = _SEED
        for place, argument in enumerate(signature.kwonlyargs):
            if _SEED_NAME.search(argument.arg) and _is_number(signature.kw_defaults[place]):
                signature.kw_defaults[place] = _SEED
