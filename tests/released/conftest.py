import json
import os
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A fresh copy of what the release wrote. Its `home` is the state folder."""
    with tarfile.open(Path(__file__).with_name("data") / "state.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    # The database counts as current only while the journals keep their times, which tar rounds.
    for name, time in json.loads((tmp_path / "expected.json").read_text())["mtime_ns"].items():
        os.utime(tmp_path / "home/campaigns" / name / "journal.jsonl", ns=(time, time))
    monkeypatch.setenv("TRIALFORGE_HOME", str(tmp_path / "home"))
    return tmp_path


@pytest.fixture
def expected(stored):
    """What the release itself answered about that folder."""
    return json.loads((stored / "expected.json").read_text())
