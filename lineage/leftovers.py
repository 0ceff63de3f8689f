"""Removes the drafts that a killed run left. Only the holder of the campaign's lock may call it."""

import time
from contextlib import suppress

from trialforge.files import remove_tree
from trialforge.lineage.home import CampaignFolder

SHARED_DRAFT_SECONDS = 60
"""Where other commands write too, a younger draft may be one of theirs."""


def remove_leftovers(folder: CampaignFolder) -> None:
    for draft in (*folder.artifacts.glob(".*"), *folder.repository.glob(".draft-*")):
        with suppress(OSError):
            remove_tree(draft)
    shared = (
        draft for place in (folder.home, folder.path, folder.requests) for draft in place.glob(".draft-*")
    )
    for draft in shared:
        with suppress(OSError):
            if time.time() - draft.lstat().st_mtime > SHARED_DRAFT_SECONDS:
                remove_tree(draft)
