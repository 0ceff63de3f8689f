"""The markers with which OpenEvolve and ShinkaEvolve say what may be edited in a file."""

import re
from collections.abc import Iterable

_MARKER = re.compile(r"\s*(?:#|//|/\*|--|;|%|!|<!--)\s*EVOLVE-BLOCK-(START|END)\b")


def outside_evolve_blocks(lines: Iterable[str]) -> list[tuple[int, str]]:
    """The lines that have to stay, with their numbers. None have to in a file without a block."""
    fixed, inside, has_block = [], False, False
    for number, line in enumerate(lines, start=1):
        if marker := _MARKER.match(line):
            inside = marker[1] == "START"
            has_block |= inside
        if marker or not inside:
            fixed.append((number, line))
    return fixed if has_block else []
