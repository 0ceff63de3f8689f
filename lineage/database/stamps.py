"""Tells whether the published database, or a campaign's cached rows, still match the journals."""

from pathlib import Path

from trialforge.lineage.database.schema import SCHEMA_DIGEST
from trialforge.lineage.home import CampaignFolder, all_campaigns, audit_files
from trialforge.lineage.locks import is_held

DATABASE_FORMAT = 1


def stamp_of(folder: CampaignFolder, *, held: bool) -> str:
    """A held campaign's stamp does not follow its journal, because its holder publishes by itself."""
    if held:
        return f"{DATABASE_FORMAT} {SCHEMA_DIGEST} held"
    status = folder.journal.stat()
    return f"{DATABASE_FORMAT} {SCHEMA_DIGEST} {status.st_size} {status.st_mtime_ns}"


def current_stamps(home: Path) -> dict[str, str]:
    stamps = {folder.name: stamp_of(folder, held=is_held(folder.lock)) for folder in all_campaigns(home)}
    return stamps | audit_stamp(home)


def audit_stamp(home: Path) -> dict[str, str]:
    """Under a name that no campaign can have. It is empty where nothing was audited."""
    times = [path.stat().st_mtime_ns for path in audit_files(home)]
    return {"(audits)": f"{DATABASE_FORMAT} {SCHEMA_DIGEST} {len(times)} {max(times)}"} if times else {}
