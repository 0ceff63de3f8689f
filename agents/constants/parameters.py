"""The task's `parameters` as constants."""

import re
from collections.abc import Iterator

from trialforge.agents.constants.literal import Literal
from trialforge.config.parameters import read_values

_LINE = re.compile(r"""^(\w+):[ \t]+("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s#]+(?: +[^\s#]+)*)""", re.MULTILINE)


def parameter_literals(text: str) -> Iterator[Literal]:
    """Unlike in other YAML files, null is a value here."""
    values = read_values(text.encode())
    return (
        Literal((line[1],), values[line[1]], *line.span(2))
        for line in _LINE.finditer(text)
        if line[1] in values
    )
