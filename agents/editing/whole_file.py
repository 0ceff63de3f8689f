"""Tells the whole text of a file from an excerpt of it, which must never take the file's place."""

import re
from difflib import SequenceMatcher

_ELISION = re.compile(
    r"(#|//|/\*|<!--)(?=.*(\.\.\.|…|rest of)).*\b(unchanged|the same|as before|existing code|rest of the "
    r"(code|file))\b",
    re.IGNORECASE,
)
_DOTS = re.compile(r"(#|//|/\*|<!--)? *[(\[]?(\.\.\.|…)[)\]]? *(\*/|-->)?")
_LONGEST_GAP = 10


def elision(text: str, old: str) -> str | None:
    """A comment of `text` that says that lines were left out."""
    had = set(_lines(old))
    return next((line for line in _lines(text) if line not in had and _ELISION.match(line[:200])), None)


def only_quotes(text: str, *versions: str) -> bool:
    """Whether each of its lines, marks of omission aside, is in one of the file's versions."""
    had = {line for version in versions for line in _lines(version)}
    return all(line in had or _ELISION.match(line[:200]) or _DOTS.fullmatch(line) for line in _lines(text))


def is_fragment(text: str, old: str) -> bool:
    """Whether it is plainly a piece of `old`: short, and mostly the file's own lines."""
    before, after = _outline(old), _outline(text)
    had = set(before)
    return 2 * len(after) < len(before) and 2 * sum(line in had for line in after) > len(after)


def may_be_excerpt(text: str, old: str) -> bool:
    """Whether it lacks the start of `old`, its end, a long stretch or much of it."""
    before, after = _outline(old), _outline(text)
    matcher = SequenceMatcher(None, before, after)
    if 4 * len(after) < 3 * len(before) or 2 * sum(m.size for m in matcher.get_matching_blocks()) < len(
        before
    ):
        return True
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        at_an_edge = start == 0 or end == len(before)
        has_dots = any(map(_DOTS.fullmatch, after[new_start:new_end]))
        if (end - start) - (new_end - new_start) > (0 if at_an_edge else _LONGEST_GAP):
            return True
        if has_dots and end > start and before[start:end] != after[new_start:new_end]:
            return True
    return False


def _lines(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.removeprefix("\ufeff").split("\n"))))


def _outline(text: str) -> list[str]:
    """Each line up to its value or arguments, so that a line with another value counts as kept."""
    return [re.split(r"(?<=\w) ?[=:(]", line, maxsplit=1)[0] for line in _lines(text)]
