"""What a training script's source says about it. Nothing here runs it."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from trialforge.records import Direction

SEED_FROM_ENVIRONMENT = 'int(os.environ.get("TRIAL_SEED", {}))'
_NUMBER = r"(-?[\d.]+(?:e[-+]?\d+)?|nan|-?inf)"
_SLOT = "\0"
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[-+ #0-9.]*[fgeds]")
_LOWER = r"bpb|bpc|loss|error|err|perplexity|ppl|r?mse|mae|wer|nll|fid"
_HIGHER = r"acc|accuracy|f1|auc|auroc|score|reward|r2|bleu|map|iou|precision|recall"
_HELD_OUT = r"val|valid|validation|test|eval|dev|held|holdout|final"
_SEED_NAME = re.compile(
    r"(?i)(^|_)(seed|random_state)(_everything|_all)?$|^(default_rng|RandomState|PRNGKey)$"
)
_SPLITTER = re.compile(r"(?i)split|fold|^make_")


@dataclass(frozen=True)
class PrintedMetric:
    name: str
    direction: Direction
    pattern: str
    line: int


@dataclass(frozen=True)
class FixedSeed:
    line: int
    old: str
    new: str


@lru_cache(maxsize=8)
def _nodes(source: str) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # it may be written for a newer Python


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _calls(source: str) -> Iterator[ast.Call]:
    return (node for node in _nodes(source) if isinstance(node, ast.Call))


def imports(source: str) -> set[str]:
    """The top-level modules."""
    named = [alias.name for node in _nodes(source) if isinstance(node, ast.Import) for alias in node.names]
    named += [node.module or "" for node in _nodes(source) if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in named}


def cuda_use(source: str) -> Literal["none", "optional", "needed"]:
    code = re.sub(r"#.*", "", source)
    if not re.search(r"""\.cuda\(|["']cuda(:\w*)?["'{]|torch\.cuda\.|\bimport cupy\b""", code):
        return "none"
    return "optional" if re.search(r"cuda\.(is_available|device_count)\(", code) else "needed"


def is_causal_language_model(source: str) -> bool:
    causal = re.search(r"(?i)causal|\btril\b|subsequent_mask|val_bpb|\bGPT", source)
    return bool(causal and re.search(r"(?i)vocab|tokeni[sz]er|nn\.Embedding", source))


def printed_metric(source: str) -> PrintedMetric | None:
    """The likeliest: one about held-out data, then the one that is printed last."""
    found: list[tuple[tuple[int, ...], PrintedMetric]] = []
    for call in _calls(source):
        if _name(call.func) not in ("print", "print0", "info", "write"):
            continue
        if _name(call.func) == "info" and len(call.args) > 1:
            text = _PLACEHOLDER.sub(_SLOT, _as_printed(call.args[0]))
        else:
            text = " ".join(map(_as_printed, call.args))
        for before in text.split(_SLOT)[:-1]:
            label = re.split(r"[,;|(\n\r\t]", before.rstrip())[-1].lstrip(" :-").split()[-4:]
            words = re.findall(r"[a-z][a-z0-9]*", " ".join(label).lower())
            known = [word for word in words if re.fullmatch(f"{_LOWER}|{_HIGHER}", word)]
            if known:
                direction: Direction = "minimize" if re.fullmatch(_LOWER, known[-1]) else "maximize"
                start = r"\b" if label[0][0].isalnum() else ""
                pattern = start + r"\s+".join(map(re.escape, label)) + r"\s*" + _NUMBER
                held_out = any(re.fullmatch(_HELD_OUT, word) for word in words)
                rank = (held_out, "train" not in words and "training" not in words, call.lineno, len(found))
                found.append((rank, PrintedMetric("_".join(words), direction, pattern, call.lineno)))
    return max(found, key=lambda entry: entry[0])[1] if found else None


def _as_printed(node: ast.expr) -> str:
    """With a slot for each value."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_as_printed, parts))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _as_printed(left) + _as_printed(right)
        case ast.BinOp(left=form, op=ast.Mod()) | ast.Call(func=ast.Attribute(value=form, attr="format")):
            return _PLACEHOLDER.sub(_SLOT, _as_printed(form))
    return _SLOT


def seed_option(source: str) -> str | None:
    """The command-line option that takes a seed."""
    adding = [call for call in _calls(source) if _name(call.func) in ("add_argument", "option")]
    given = [part.value for call in adding for part in call.args if isinstance(part, ast.Constant)]
    return next((str(text) for text in given if re.fullmatch(r"--(\w+[-_])?seed", str(text))), None)


def fixed_seeds(source: str) -> list[FixedSeed]:
    """The seed of a data split is left out: it has to stay the same."""
    values: list[ast.expr | None] = []
    for node in _nodes(source):
        if isinstance(node, ast.Call) and not _SPLITTER.search(_name(node.func)):
            values += node.args[:1] if _SEED_NAME.search(_name(node.func)) else []
            values += [given.value for given in node.keywords if _SEED_NAME.search(given.arg or "")]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            name = _name(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            values += [node.value] if _SEED_NAME.search(name) and not _SPLITTER.search(name) else []
    lines = source.encode().splitlines()  # a node's columns count bytes
    found = {}
    for value in values:
        while isinstance(value, ast.BinOp):  # 1337 + rank
            value = value.left
        if isinstance(value, ast.Constant) and type(value.value) is int:
            old, reading = lines[value.lineno - 1], SEED_FROM_ENVIRONMENT.format(value.value).encode()
            new = old[: value.col_offset] + reading + old[value.end_col_offset :]
            found[value.lineno] = FixedSeed(value.lineno, old.decode().strip(), new.decode().strip())
    return [found[line] for line in sorted(found)]
