"""Keeps each audit in a file of its own, outside every campaign, so that no brief can draw on it."""

import logging
from pathlib import Path

from pydantic import ValidationError

from trialforge.audit_records import Audit
from trialforge.files import write_whole
from trialforge.lineage.home import audit_files

log = logging.getLogger(__name__)


def read_audits(home: Path, task: str = "*") -> list[Audit]:
    """Oldest first."""
    audits = []
    for path in audit_files(home, task):
        try:
            audits.append(Audit.model_validate_json(path.read_bytes()))
        except ValidationError:
            log.warning("%s is damaged, so that audit is left out. Remove the file.", path)
    return audits


def latest_audit(home: Path, task: str) -> Audit | None:
    return next(reversed(read_audits(home, task)), None)


def next_audit_number(home: Path, task: str) -> int:
    return max((int(path.stem) for path in audit_files(home, task)), default=0) + 1


def save_audit(home: Path, audit: Audit) -> None:
    write_whole(home / "audits" / audit.task / f"{audit.number:06}.json", audit.model_dump_json())
