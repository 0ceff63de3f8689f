import errno
import hashlib
import os
from datetime import UTC, datetime, timedelta

import pytest

from trialforge import events
from trialforge.errors import BadInput
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.journal.file import BrokenJournal
from trialforge.lineage.journal.ledger import AlreadyRunning, open_ledger, read_state

RUN = events.RunStarted(seed=1, sandbox="process", slots=1)


@pytest.fixture
def folder(home):
    folder = CampaignFolder(home, "notes")
    with open_ledger(folder) as ledger:
        ledger.record(*(events.Noted(text=text) for text in "abcd"))
    return folder


def resealed(line):
    body = line.rpartition(b', "hash"')[0]
    return body + b', "hash": "%s"}\n' % hashlib.sha256(body).hexdigest().encode()


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda x: [*x[:2], x[2].replace(b'"b"', b'"B"'), *x[3:]], "line 3: this line was edited"),
        (lambda x: [*x[:2], resealed(x[2].replace(b'"b"', b'"B"')), *x[3:]], "line 4: .* the one before"),
        (lambda x: [*x[:4], resealed(x[4].replace(b'"d"', b'"D"'))], "line 5: .* rewritten"),
        (lambda x: x[:2] + x[3:], "line 3: .* dropped or moved"),
        (lambda x: [x[0], x[2], x[1], *x[3:]], "line 2: .* dropped or moved"),
        (lambda x: x[:-1], "line 5: the journal ends here"),
    ],
)
def test_tampering_is_named_by_its_line(folder, tamper, message):
    folder.journal.write_bytes(b"".join(tamper(folder.journal.read_bytes().splitlines(keepends=True))))
    with pytest.raises(BrokenJournal, match=message):
        read_state(folder)


@pytest.mark.parametrize(
    ("tear", "survivors"),
    [(lambda data: data + b'{"line": 6, "at', "abcd"), (lambda data: data[:-20], "abc")],
)
def test_a_torn_last_line_mends_itself(folder, tear, survivors):
    folder.journal.write_bytes(tear(folder.journal.read_bytes()))
    with open_ledger(folder) as ledger:
        ledger.record(events.Noted(text="e"))
    assert "".join(read_state(folder)[0].notes) == survivors + "e"


def test_a_newer_format_asks_for_an_upgrade(folder):
    first = folder.journal.read_bytes().splitlines(keepends=True)[0]
    folder.journal.write_bytes(resealed(first.replace(b'"format": 1', b'"format": 2')))
    with pytest.raises(BadInput, match="upgrade"):
        read_state(folder)


def test_a_second_writer_is_turned_away(folder):
    with (
        open_ledger(folder),
        pytest.raises(AlreadyRunning, match="trialforge stop notes"),
        open_ledger(folder),
    ):
        pass


def test_a_full_disk_is_waited_out_and_leaves_no_half_line(folder, monkeypatch):
    real, faults = os.pwrite, [True]

    def filling_up(descriptor, data, offset):
        if faults and b"survives" in data:
            real(descriptor, data + b"\n" * faults.pop(), offset)
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(descriptor, data, offset)

    monkeypatch.setattr(os, "pwrite", filling_up)
    with open_ledger(folder) as ledger:
        ledger.record(events.Noted(text="survives"))
    assert not faults
    assert read_state(folder)[0].notes == [*"abcd", "survives"]


def test_a_key_never_reaches_the_journal(folder, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789")
    with open_ledger(folder) as ledger:
        ledger.record(events.Noted(text="use sk-0123456789 \ud800"))
    assert read_state(folder)[0].notes[-1] == "use [redacted] ?"


def test_downtime_after_a_kill_is_not_counted(home):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    work = events.Preflown(trial=0, tree="", seconds=1)
    moments = [
        (0, RUN),
        (10, work),
        (500, events.Noted(text="x")),
        (1000, RUN),
        (1005, events.RunEnded(end="plateau")),
    ]
    with open_ledger(CampaignFolder(home, "nights")) as ledger:
        for seconds, event in moments:
            ledger.record(event, at=start + timedelta(seconds=seconds))
    assert ledger.state.spent.time == 15
