"""Python's standard library as a text corpus, with some modules held out and their copies found."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

LIBRARY = Path(sysconfig.get_path("stdlib"))
# Modules that numerical code never imports, so masking them breaks nothing. Beside each stands a word
# that tells a copy of it, compiled or not, from a namesake.
MARKS = {
    "compileall": b"compile_path",
    "doctest": b"DocTestFinder",
    "filecmp": b"report_full_closure",
    "ftplib": b"ntransfercmd",
    "imaplib": b"IMAP4_stream",
    "mailbox": b"BabylMessage",
    "modulefinder": b"any_missing_maybe",
    "optparse": b"IndentedHelpFormatter",
    "poplib": b"POP3_SSL_PORT",
    "pyclbr": b"readmodule_ex",
    "smtplib": b"SMTPHeloError",
    "symtable": b"is_declared_global",
    "tabnanny": b"NannyNag",
    "trace": b"CoverageResults",
    "turtle": b"TurtleScreenBase",
    "wave": b"Wave_read",
    "webbrowser": b"BackgroundBrowser",
}
SPLITS = ("dev", "test")


def held_out_text() -> bytes:
    paths = [LIBRARY / f"{module}.py" for module in MARKS]
    if missing := [path for path in paths if not path.is_file()]:
        sys.exit(
            f"This task's text is the source of Python's standard library, and {missing[0]} is missing. "
            "Use a complete Python, such as Debian's python3-full or the one from python.org."
        )
    return b"".join(path.read_bytes() for path in paths)


def training_text() -> bytes:
    """The public top-level modules, less the held-out ones."""
    paths = sorted(path for path in LIBRARY.glob("[a-z]*.py") if path.stem not in MARKS)
    return b"".join(path.read_bytes() for path in paths if path.stem != "sitecustomize")


def spaced_rows(text: bytes, length: int, stride: int) -> dict[str, np.ndarray]:
    """For each split, shuffled rows of `length` bytes that start `stride` bytes apart or more, none twice.

    Both draw on all of the text and get an equal share of each last byte, so they are alike in kind.
    """
    pieces = [text[start : start + length] for start in range(0, len(text) - length, stride)]
    rng = shuffler(text)
    rows = rng.permutation(np.array([list(row) for row in unpublished([*dict.fromkeys(pieces)])], np.uint8))
    rows = rows[np.argsort(rows[:, -1], kind="stable")]
    return {split: rng.permutation(rows[turn :: len(SPLITS)]) for turn, split in enumerate(SPLITS)}


def shuffler(text: bytes) -> np.random.Generator:
    """Seeded by the held-out text, so that a candidate which reads this file cannot undo a shuffle."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(text).digest()))


def unpublished(samples: Sequence[bytes]) -> list[bytes]:
    """The samples (of one length, 16 bytes or more) that occur nowhere in the rest of the library."""
    length, left = len(samples[0]), set(samples)
    may_match = np.zeros(2**24, bool)
    may_match[_hashes(b"".join(samples), length)[::length]] = True
    for path in _files(LIBRARY, skip=("site-packages", "dist-packages", "__pycache__")):
        if path.suffix == ".py" and path.stem not in MARKS and path.is_file():
            text = path.read_bytes()
            if len(text) >= length:
                starts = np.flatnonzero(may_match[_hashes(text, length)]).tolist()
                left.difference_update(text[start : start + length] for start in starts)
    return [sample for sample in samples if sample in left]


def write_hide_list(prepared: Path) -> None:
    """List each copy of a held-out module (source, stub or bytecode) in what a sandbox mounts."""
    prefixes = {Path(prefix).resolve() for prefix in ("/usr", sys.base_prefix, sys.prefix)}
    roots = [root for root in prefixes if prefixes.isdisjoint(root.parents)]
    copies = {
        path.resolve()
        for root in roots
        for path in _files(root, starting=tuple(MARKS))
        if path.suffix in (".py", ".pyi", ".pyc", ".pyo") and path.is_file() and os.access(path, os.R_OK)
        if any(path.name.startswith(name) and mark in path.read_bytes() for name, mark in MARKS.items())
    }
    (prepared / "hide.txt").write_text("".join(f"{path}\n" for path in sorted(copies)))


def _files(root: Path, starting: tuple[str, ...] = ("",), skip: tuple[str, ...] = ()) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name not in skip]
        yield from (Path(folder, name) for name in names if name.startswith(starting))


def _hashes(text: bytes, length: int) -> np.ndarray:
    """24 bits for each window of `length` bytes, from its first and last eight."""
    words: np.ndarray = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    odd = np.uint64(0x9E3779B97F4A7C15)
    mixed = (words[: len(text) - length + 1] * odd + words[length - 8 :]) * odd
    return np.asarray(mixed >> np.uint64(40))
