"""Recognises what trialforge wrote for the user, wherever it was saved. It may tell of the sealed data."""

import os
import re
from pathlib import Path

EXPORT_MARK = ".git/trialforge-export"
TENSORBOARD_FILE = "events.out.tfevents.0.trialforge"
_TABLES = ("campaigns", "trials", "certificates")
_START_BYTES = 2**16
_REPORT = rb"\s*<!doctype html>.{0,2000}? trialforge report</title>"
_SUMMARY = rb"\*\*(Certified|Not certified|No gain was shown|A self-reported gain).*own score flatters it"
_RECORDS = rb'\{"campaign": "[\w.-]+", "trial": \d+, "specialist": "[^"]*", "model": "[^"]*", "brief": '
_START = re.compile(b"|".join((_REPORT, _SUMMARY, _RECORDS)), re.DOTALL)


def is_own_output(path: Path) -> bool:
    """A report, a file of a dump, an exported repository, or an export's summary."""
    if path.is_dir():
        return os.path.lexists(path / EXPORT_MARK)
    if path.suffix == ".parquet":
        return all(path.with_stem(table).exists() for table in _TABLES)
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.name == TENSORBOARD_FILE or _START.match(file.read(_START_BYTES)) is not None
