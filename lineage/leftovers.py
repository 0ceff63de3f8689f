"""Removes the drafts that a killed run left. Only the holder of the campaign's lock may call it."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from trialforge.lineage.home import CampaignFolder

SHARED_DRAFT_SECONDS = 60
"""Where other commands write too, a younger draft may be one of theirs."""


def remove_leftovers(folder: CampaignFolder) -> None:
    for draft in (*folder.artifacts.glob(".*"), *folder.repository.glob("tmp_*")):
        _remove(draft)
    shared = (
        draft for place in (folder.home, folder.path, folder.requests) for draft in place.glob(".draft-*")
    )
    for draft in (*shared, *folder.home.glob(".digests.json.*")):
        with suppress(OSError):
            if time.time() - draft.lstat().st_mtime > SHARED_DRAFT_SECONDS:
                _remove(draft)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)
