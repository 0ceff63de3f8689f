"""What a training script's source says about it. Nothing here runs it."""

import ast
import re
from dataclasses import dataclass
from typing import Literal

from trialforge.api.init.python_source import calls, modules, name_of, nodes

SEED_FROM_ENVIRONMENT = 'int(os.environ.get("TRIAL_SEED", {}))'
_SEED_NAME = re.compile(
    r"(?i)(^|_)(seed|random_state)(_everything|_all)?$|^(default_rng|RandomState|PRNGKey)$"
)
_SPLITTER = re.compile(r"(?i)split|fold|^make_")


@dataclass(frozen=True)
class FixedSeed:
    line: int
    old: str
    new: str


def imports(source: str) -> set[str]:
    """The top-level modules."""
    return {name.partition(".")[0] for name in modules(source)}


def cuda_use(source: str) -> Literal["none", "optional", "needed"]:
    code = re.sub(r"#.*", "", source)
    if not re.search(r"""\.cuda\(|["']cuda(:\w*)?["'{]|torch\.cuda\.|\bimport cupy\b""", code):
        return "none"
    return "optional" if re.search(r"cuda\.(is_available|device_count)\(", code) else "needed"


def is_causal_language_model(source: str) -> bool:
    causal = re.search(r"(?i)causal|\btril\b|subsequent_mask|val_bpb|\bGPT", source)
    return bool(causal and re.search(r"(?i)vocab|tokeni[sz]er|nn\.Embedding", source))


def seed_option(source: str) -> str | None:
    """The command-line option that takes a seed."""
    if "tyro" in imports(source) and re.search(r"(?m)^ +seed: int\b", source):
        return "--seed"
    adding = [call for call in calls(source) if name_of(call.func) in ("add_argument", "option")]
    given = [part.value for call in adding for part in call.args if isinstance(part, ast.Constant)]
    return next((str(text) for text in given if re.fullmatch(r"--(\w+[-_])?seed", str(text))), None)


def fixed_seeds(source: str) -> list[FixedSeed]:
    """The seed of a data split is left out: it has to stay the same."""
    values: list[ast.expr | None] = []
    for node in nodes(source):
        if isinstance(node, ast.Call) and not _SPLITTER.search(name_of(node.func)):
            values += node.args[:1] if _SEED_NAME.search(name_of(node.func)) else []
            values += [given.value for given in node.keywords if _SEED_NAME.search(given.arg or "")]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            name = name_of(node.targets[0] if isinstance(node, ast.Assign) else node.target)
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


def hydra_config(source: str) -> tuple[str, str] | None:
    """The folder of its configs, from the script's own, and the name of the first."""
    for call in calls(source):
        if ast.unparse(call.func) == "hydra.main":
            given = {
                each.arg: each.value.value for each in call.keywords if isinstance(each.value, ast.Constant)
            }
            return str(given.get("config_path") or "."), str(
                given.get("config_name") or "config"
            ).removesuffix(".yaml")
    return None
