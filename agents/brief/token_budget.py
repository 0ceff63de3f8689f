"""Fits a prompt into a number of tokens, by how much it shows of each part."""

import re
from bisect import bisect_right
from collections.abc import Callable

MOST_CHARACTERS_PER_TOKEN = 5
_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,5}| ?[A-Z]{1,2}| ?[!-/:-@\[-`{-~]| {1,4}|.", re.DOTALL)

Amounts = dict[str, int]


def fit(write: Callable[[Amounts], str], tokens: int, least: Amounts, additions: list[Amounts]) -> str:
    """`additions` say how much of each part to show as room allows, the most useful first."""
    most = tokens * MOST_CHARACTERS_PER_TOKEN

    def fullness(text: str) -> float:
        return (len(text) / most) if len(text) > most else estimate_tokens(text) / tokens

    text = write(_most_that_fits(least, additions, lambda show: fullness(write(show))))
    if fullness(text) <= 1:
        return text
    # A task's own prompts can be too long with nothing optional in them.
    return text[: _last(len(text), lambda end: fullness(text[:end] + "…") <= 1)] + "…"


def estimate_tokens(text: str) -> int:
    """On the high side: each digit, mark and byte outside ASCII is a token, and so are five letters."""
    return len(_TOKEN.findall(text)) + len(text.encode(errors="replace")) - len(text)


def _most_that_fits(
    least: Amounts, additions: list[Amounts], fullness: Callable[[Amounts], float]
) -> Amounts:
    """Take each addition whole, or as much of it as fits, until the brief is full."""
    everything = least | {part: amount for addition in additions for part, amount in addition.items()}
    if fullness(everything) <= 1:
        return everything

    def grow(show: Amounts, addition: Amounts) -> Amounts:
        def partly(share: int) -> Amounts:
            return show | {part: show[part] + (n - show[part]) * share // 32 for part, n in addition.items()}

        whole = fullness(partly(32)) <= 1
        return partly(32 if whole else _last(31, lambda share: fullness(partly(share)) <= 1))

    show = least
    for addition in additions:
        show = grow(show, addition)
        if not addition.items() <= show.items() and fullness(show) > 0.9:
            break
    return show


def _last(highest: int, fits: Callable[[int], bool]) -> int:
    """The greatest number up to `highest` that was seen to fit, or 0."""
    return bisect_right(range(1, highest + 1), False, key=lambda number: not fits(number))
