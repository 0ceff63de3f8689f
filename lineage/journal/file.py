"""The journal: append-only, synced and hash-chained.

A line is `{"line": N, "at": TIME, "previous": HASH, "event": {...}, "hash": HASH}`, and its hash is the
SHA-256 of its own bytes up to `, "hash"`. A chain cannot show that its end was cut off, so the file
`journal.tip` beside it repeats the last line's number and hash.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from trialforge.errors import BadInput, TrialforgeError
from trialforge.events import JOURNAL_FORMAT, Event

_SEAL = b', "hash": "%s"}\n'
_SEAL_LENGTH = len(_SEAL % (b"0" * 64))


class BrokenJournal(TrialforgeError):
    def __init__(self, path: Path | str, line: int, problem: str) -> None:
        self.line, self.problem = line, problem
        super().__init__(
            f"{path}, line {line}: {problem}. Restore the journal from a backup, "
            "or move the campaign's folder away and start again"
        )


class JournalEntry(BaseModel):
    line: int
    at: datetime
    previous: str
    event: Event
    hash: str


@dataclass(frozen=True)
class Tip:
    """Where a journal's whole lines end."""

    line: int = 0
    hash: str = ""
    size: int = 0


def read_journal(path: Path) -> Iterator[tuple[JournalEntry, Tip]]:
    """Each entry, checked against the chain. A last line that a crash tore is passed over."""
    tip, noted = Tip(), _noted_tip(path)
    with path.open("rb") as file:
        for raw in file:
            if not raw.endswith(b"\n"):
                break
            entry = _checked(path, raw, tip)
            tip = Tip(entry.line, entry.hash, tip.size + len(raw))
            if tip.line == noted.line and tip.hash != noted.hash:
                raise BrokenJournal(path, tip.line, "this line or an earlier one was rewritten")
            yield entry, tip
        torn = file.tell() > tip.size
    if tip.line + torn < noted.line:
        raise BrokenJournal(path, tip.line + 1, f"the journal ends here, but it had {noted.line} lines")


def check_end(path: Path) -> None:
    """The tip is noted only once a line is on disk, so a line that it counts was not torn by a crash."""
    noted = _noted_tip(path).line
    if (whole := path.read_bytes().count(b"\n")) < noted:
        raise BrokenJournal(path, whole + 1, "this line was edited or cut: it has lost its end")


def _checked(path: Path, raw: bytes, tip: Tip) -> JournalEntry:
    number = tip.line + 1
    if not raw.endswith(_SEAL % hashlib.sha256(raw[:-_SEAL_LENGTH]).hexdigest().encode()):
        raise BrokenJournal(path, number, "this line was edited: it no longer matches its hash")
    try:
        entry = JournalEntry.model_validate_json(raw)
        newer = getattr(entry.event, "format", JOURNAL_FORMAT) > JOURNAL_FORMAT
    except ValidationError:
        newer = True  # it is intact, yet we cannot read it
    if newer:
        raise BadInput(f"{path}, line {number}: a newer trialforge wrote this; upgrade to open the campaign")
    if entry.line != number:
        raise BrokenJournal(
            path, number, f"this was written as line {entry.line}: a line was dropped or moved"
        )
    if entry.previous != tip.hash:
        raise BrokenJournal(
            path, number, "this line does not follow from the one before, which was rewritten"
        )
    return entry


def _noted_tip(path: Path) -> Tip:
    try:
        line, digest = path.with_suffix(".tip").read_text().split()
        return Tip(int(line), digest)
    except (FileNotFoundError, ValueError):
        return Tip()


def sealed(event: Event, at: datetime, tip: Tip) -> tuple[bytes, Tip]:
    """The line that follows `tip`, and the tip after it."""
    fields = {"line": tip.line + 1, "at": at.isoformat(), "previous": tip.hash}
    body = json.dumps(fields | {"event": event.model_dump(mode="json")})[:-1].encode()
    digest = hashlib.sha256(body).hexdigest()
    raw = body + _SEAL % digest.encode()
    return raw, Tip(tip.line + 1, digest, tip.size + len(raw))


class JournalWriter:
    """Only the holder of the campaign's lock has one."""

    def __init__(self, path: Path, tip: Tip) -> None:
        self.tip = tip
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        self._tip_file = os.open(path.with_suffix(".tip"), os.O_WRONLY | os.O_CREAT, 0o644)
        os.ftruncate(self._file, tip.size)
        self._note(tip)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    def append(self, event: Event, at: datetime) -> None:
        """On an `OSError`, such as a full disk, the journal is as it was."""
        raw, after = sealed(event, at, self.tip)
        try:
            written = 0
            while written < len(raw):
                written += os.pwrite(self._file, raw[written:], self.tip.size + written)
            os.fsync(self._file)
        except OSError:
            os.ftruncate(self._file, self.tip.size)
            raise
        self.tip = after
        self._note(self.tip)

    def _note(self, tip: Tip) -> None:
        # Always the same length and in place, so that it needs no new space on a full disk.
        os.pwrite(self._tip_file, f"{tip.line:12d} {tip.hash:64s}\n".encode(), 0)

    def close(self) -> None:
        os.close(self._file)
        os.close(self._tip_file)
