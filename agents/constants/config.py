"""The scalars of YAML, JSON and TOML files, with their places. A file that does not parse is a ValueError."""

import math
import re
import tomllib
from collections.abc import Iterator

import yaml

from trialforge.agents.constants.literal import LONGEST_LIST, Literal, Value, item_key

_INTEGER = r"[-+]?(0|[1-9][\d_]*)"
_FLOAT = r"[-+]?(\d[\d_]*\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?"
_TOML_TOKEN = re.compile(
    r'"""[\s\S]*?"""|' + r"'''[\s\S]*?'''|#.*"  # matched only to be passed over
    r"|^[ \t]*\[+(?P<table>[\w. \"'-]+)\]+"
    r"|(?P<key>[\w.-]+)[ \t]*=[ \t]*(?P<value>\"(?!\"\")[^\"\\\n]*\"|'(?!'')[^'\n]*'|[\w.:+-]+)"
    r"|\"(\\.|[^\"\\\n])*\"|'[^'\n]*'|[\w.-]+",
    re.MULTILINE,
)


def yaml_literals(text: str) -> Iterator[Literal]:
    try:
        documents = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    seen: set[int] = set()  # an alias is the same node again

    def visit(key: tuple[str, ...], node: yaml.Node) -> Iterator[Literal]:
        if id(node) in seen:
            return
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            for name, item in node.value:
                if isinstance(name, yaml.ScalarNode):
                    yield from visit((*key, name.value), item)
        elif key and isinstance(node, yaml.SequenceNode) and len(node.value) <= LONGEST_LIST:
            for index, item in enumerate(node.value):
                yield from visit(item_key(key, index), item)
        elif key and isinstance(node, yaml.ScalarNode) and node.value:
            written = f"{node.style or ''}{node.value}{node.style or ''}"
            end = node.end_mark.index
            start = end - len(written)  # the node's own start takes in its anchor and its tag
            if text[start:end] == written and (value := _scalar(written)) is not None:
                yield Literal(key, value, start, end)

    for document in documents:
        yield from visit((), document)


def json_literals(text: str) -> Iterator[Literal]:
    """JSON is YAML, but for its tabs."""
    return yaml_literals(text.replace("\t", " "))


def toml_literals(text: str) -> Iterator[Literal]:
    tomllib.loads(text)
    table: tuple[str, ...] = ()
    for token in _TOML_TOKEN.finditer(text):
        if token["table"]:
            table = tuple(part.strip(" \"'") for part in token["table"].split("."))
        elif token["key"] and (value := _scalar(token["value"])) is not None:
            yield Literal((*table, *token["key"].split(".")), value, *token.span("value"))


def _scalar(written: str) -> Value | None:
    if written[0] in "'\"":
        return written[1:-1]
    if written.lower() in ("true", "false"):
        return written.lower() == "true"
    if re.fullmatch(_INTEGER, written):
        return int(written.replace("_", ""))
    if re.fullmatch(_FLOAT, written):
        number = float(written.replace("_", ""))
        return number if math.isfinite(number) else None
    return written if written[0].isalpha() and written.lower() != "null" else None
