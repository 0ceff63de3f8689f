"""Records many events at once: all or none, with one sync instead of one for each."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import BinaryIO

from trialforge.events import Event
from trialforge.lineage.database.build import publish
from trialforge.lineage.home import CampaignFolder
from trialforge.lineage.journal.file import JournalWriter, sealed
from trialforge.lineage.journal.ledger import AlreadyRunning, Ledger
from trialforge.lineage.locks import Held, holding


class _DraftLedger(Ledger):
    """Appends to a copy of the journal."""

    def __init__(self, folder: CampaignFolder, draft: BinaryIO) -> None:
        super().__init__(folder)
        self._draft = draft
        with folder.journal.open("rb") as journal:
            shutil.copyfileobj(journal, draft)

    def _append(self, event: Event, at: datetime) -> None:
        raw, self._writer.tip = sealed(event, at, self.tip)
        self._draft.write(raw)


@contextmanager
def recording_at_once(folder: CampaignFolder) -> Iterator[Ledger]:
    """Hold a campaign's lock. What is recorded reaches the journal and the database if the block ends well."""
    path = folder.path / "journal.draft"
    try:
        with holding(folder.lock, wait=1):
            try:
                with path.open("wb") as draft, closing(_DraftLedger(folder, draft)) as ledger:
                    before = ledger.tip
                    yield ledger
                    draft.flush()
                    os.fsync(draft.fileno())
                if ledger.tip != before:
                    path.replace(folder.journal)
                    JournalWriter(folder.journal, ledger.tip).close()  # notes the tip, and syncs the folder
            finally:
                path.unlink(missing_ok=True)
            publish(folder.home, ledger, leaving=True)
    except Held:
        raise AlreadyRunning(folder.name) from None
