"""Finds the seeds that a recipe fixes in its code, so that a certificate can vary them in its own copy.

With a fixed seed, every run is the same draw plus the hardware's jitter, and a lucky draw looks like a sure gain.
"""

import ast
import codecs
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from trialforge.changes import SeedPlace
from trialforge.config.task import Task
from trialforge.evaluators.legality.seed_edits import GENERATORS, SEED_IN_TEXT, SEED_NAME, SEEDING, name_of
from trialforge.source.syntax import python_tree
from trialforge.text import one_line

_SETTINGS = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".gin", ".sh")
_MAKES_DATA = re.compile(r"split|^make_|Fold$", re.IGNORECASE)
_COUNT_OR_SWITCH = re.compile(r"(?i)^(n|num|max|min|per|use|fix|no|has)_|_per_")
_SEEDS = 10**6
_MOST_NAMED = 3


class FixedSeeds(NamedTuple):
    places: tuple[SeedPlace, ...] = ()
    """Those to vary."""
    notes: tuple[str, ...] = ()
    refusals: tuple[str, ...] = ()
    """About those that cannot be varied."""


class _Found(NamedTuple):
    place: SeedPlace
    name: str
    """What it is given to."""
    for_all: bool = False
    """It seeds a library's global generator."""

    @property
    def identity(self) -> tuple[str, str, int]:
        return self.place.path, self.name, self.place.value


def fixed_seeds(task: Task, files: Mapping[str, bytes], baseline: Mapping[str, bytes]) -> FixedSeeds:
    """All of them, unless the recipe reads TRIAL_SEED. Its author has then chosen which stay fixed, so only
    those count that seed a global generator, or that the search has added."""
    if task.noise == 0:
        return FixedSeeds()
    commands = [
        (stage.command or "").encode() for name, stage in task.stages.named().items() if name != "score"
    ]
    commands += [f"{name}={value}".encode() for name, value in task.env.items()]
    found, refusals = list(_in_files(files)), []
    if any(b"TRIAL_SEED" in text for text in (*commands, *_code(baseline))):
        chosen = {seed.identity for seed in _in_files(baseline)}
        found = [seed for seed in found if seed.for_all or seed.identity not in chosen]
    elif given := next(filter(None, map(SEED_IN_TEXT.search, commands)), None):
        refusals.append(
            f"The task file fixes a seed (`{given[0].decode().lstrip('-')}`), so every run is the same draw, "
            "and the gain may be its luck. Put $TRIAL_SEED in place of the number."
        )
    places = tuple(sorted({seed.place for seed in found}, key=lambda place: (place.path, place.start)))
    return FixedSeeds(places, (_note(places, files),) if places else (), tuple(refusals))


def vary_seeds(code: Path, places: Sequence[SeedPlace], seed: int) -> None:
    """Equal seeds stay equal, since `predict` may draw again what `run` drew. `places` are in order."""
    for place in reversed(places):
        file = code / place.path
        content = file.read_bytes()
        file.write_bytes(
            b"%s%d%s" % (content[: place.start], (place.value + seed) % _SEEDS, content[place.end :])
        )


def _note(places: Sequence[SeedPlace], files: Mapping[str, bytes]) -> str:
    lines = [
        f"{one_line(each.path, 100)}, line {len(files[each.path][: each.end].splitlines())}"
        for each in places
    ]
    more = f"; and {len(lines) - _MOST_NAMED} more" if len(lines) > _MOST_NAMED else ""
    return (
        f"The code fixes its seed ({'; '.join(lines[:_MOST_NAMED])}{more}). These runs varied it, in a copy; "
        "the search did not, so its keeps may be lucky draws. Read TRIAL_SEED in the recipe."
    )


def _code(files: Mapping[str, bytes]) -> list[bytes]:
    return [content for path, content in files.items() if not path.endswith((".md", ".rst", ".txt"))]


def _in_files(files: Mapping[str, bytes]) -> Iterator[_Found]:
    for path, content in files.items():
        if path.endswith(_SETTINGS):
            for match in SEED_IN_TEXT.finditer(content):
                value = match[0][len(match[1]) :]
                if value.isdigit() and len(value) < 20:  # a negative seed asks for none
                    yield _Found(SeedPlace(path, match.end(1), match.end(), int(value)), "seed")
        elif (tree := python_tree(path, content)) is not None:
            yield from _in_python(path, content, tree)


def _in_python(path: str, content: bytes, tree: ast.AST) -> Iterator[_Found]:
    mark = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    starts = list(accumulate(map(len, content[mark:].splitlines(keepends=True)), initial=mark))
    nodes = list(ast.walk(tree))
    imported = {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    stores = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    constants = {
        name: value
        for node in getattr(tree, "body", ())
        for name, value in _named_values(node)
        if isinstance(value, ast.Constant) and stores.count(name) == 1
    }
    for node in nodes:
        seeding = isinstance(node, ast.Call) and name_of(node.func) in SEEDING
        for_all = isinstance(node, ast.Call) and seeding and _root(node.func) in imported
        for name, given in _seeds(node):
            literal: ast.expr | None = given
            # A constant that is named as a seed is varied where it is set, unless it may be left alone there.
            if isinstance(given, ast.Name) and (for_all or not SEED_NAME.search(given.id)):
                literal = constants.get(given.id)
            value = literal.value if isinstance(literal, ast.Constant) else None
            if seeding and isinstance(value, str):
                value = zlib.crc32(value.encode(errors="replace"))
            if (
                type(value) is int
                and not _COUNT_OR_SWITCH.search(name)
                and given.end_lineno
                and given.end_col_offset
            ):
                span = (
                    starts[given.lineno - 1] + given.col_offset,
                    starts[given.end_lineno - 1] + given.end_col_offset,
                )
                yield _Found(SeedPlace(path, *span, value), name, for_all)


def _seeds(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """The expressions that this node uses as a seed, each with what it is given to."""
    if not isinstance(node, ast.Call):
        yield from ((name, value) for name, value in _named_values(node) if SEED_NAME.search(name))
        return
    function = name_of(node.func)
    if _MAKES_DATA.search(function):  # the scorer's answers may depend on it
        return
    if function in SEEDING | GENERATORS:
        for given in node.args[:1]:
            yield from ((function, term) for term in _terms(given))
    is_option = function in ("add_argument", "option") and any(
        SEED_NAME.search(name_of(arg)) for arg in node.args
    )
    for keyword in node.keywords:
        if SEED_NAME.search(keyword.arg or "") or (is_option and keyword.arg == "default"):
            yield function, keyword.value


def _terms(node: ast.expr) -> list[ast.expr]:
    """Of `1337 + rank`, the number. One that is added to another seed is only an offset."""
    if not isinstance(node, ast.BinOp):
        return [node]
    if not isinstance(node.op, ast.Add) or any("TRIAL_SEED" in name_of(part) for part in ast.walk(node)):
        return []
    return [node.left] if isinstance(node.left, ast.Constant) else []


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case (
            ast.Assign(targets=[target], value=value)
            | ast.AnnAssign(target=target, value=ast.expr() as value)
        ):
            yield name_of(target), value
        case ast.Dict():
            yield from zip(map(name_of, node.keys), node.values, strict=True)
        case ast.arguments():
            positional = [*node.posonlyargs, *node.args][::-1]
            pairs = [
                *zip(positional, node.defaults[::-1], strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
            yield from ((argument.arg, default) for argument, default in pairs if default)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
