"""Whether rows that were cut from one text or series lie too close to each other."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from trialforge.evaluators.audit.tables import MOST_CELLS, Row, Table

SHORTEST_WINDOW = 16
WIDEST_GAP = 16
"""Rows with up to this many bytes between them abut."""
_SAMPLE = 100
_MOST_SHIFTS = 64
_Item = TypeVar("_Item")


def windows_of(table: Table) -> list[bytes]:
    """Its rows as pieces of text, if they are: bytes, or a text in plain or in hex, of one length."""
    if isinstance(table.rows[0], bytes):
        pieces = [row for row in table.rows if isinstance(row, bytes)]
    else:
        longest = max(range(table.width), key=lambda index: len(str(table.rows[0][index])))
        texts = [text for text in table.column(longest) if isinstance(text, str)]
        pieces = [text.encode(errors="replace") for text in texts]
        with suppress(ValueError):
            pieces = [bytes.fromhex(text) for text in texts]
    if not pieces:
        return []
    length, count = Counter(map(len, pieces)).most_common(1)[0]
    return pieces if length >= SHORTEST_WINDOW and count > len(table.rows) / 2 else []


def share_in_text(windows: list[bytes], text: bytes) -> float:
    sample = _sample(windows)
    return sum(window in text for window in sample) / len(sample)


def overlapping_share(rows: Sequence[Row]) -> float | None:
    """The share of rows whose last half or more begins another, less the share for which it ends another.

    The second is what repetition alone gives. None where the rows are too short to tell.
    """
    rows = list(dict.fromkeys(rows[: min(20_000, 1 + MOST_CELLS // len(rows[0]))]))
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    if width < 6:
        return None
    sample, continued, repeated = _sample(rows, 1000), set(), set()
    powers = (2**power for power in range(width.bit_length() - 1))
    for shift in {*range(1, min(width // 2, _MOST_SHIFTS) + 1), *powers, width // 2}:
        starts, ends = {row[:-shift] for row in rows}, Counter(row[shift:] for row in rows)
        continued |= {row for row in sample if row[shift:] in starts and len(set(row[shift:])) > 2}
        repeated |= {row for row in sample if ends[row[shift:]] > 1}
    return (len(continued) - len(repeated)) / len(sample)


def abutting_share(windows: list[bytes], text: bytes) -> float | None:
    """The share of windows that another follows closely in the text. None where they are not cut from it."""
    sample, starts = _sample(windows), {window[:SHORTEST_WINDOW] for window in windows}
    places = [(at, len(window)) for window in sample if (at := text.find(window)) > 0]
    # Rows that are whole lines or fields were never part of a running text.
    if sum(text[at - 1] not in b'\n\t,"' for at, _ in places) < len(sample) / 2:
        return None
    near = sum(
        any(
            text[start : start + SHORTEST_WINDOW] in starts
            for start in range(at + size, at + size + WIDEST_GAP + 1)
        )
        for at, size in places
    )
    return near / len(places)


def _sample(rows: Sequence[_Item], most: int = _SAMPLE) -> Sequence[_Item]:
    return rows[:: -(-len(rows) // most)]
