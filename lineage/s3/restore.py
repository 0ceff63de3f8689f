"""Brings a campaign's folder up to its copy in a store."""

import os
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from trialforge.errors import BadInput
from trialforge.files import remove_tree, write_whole
from trialforge.lineage.artifacts.retention import worthwhile_artifacts
from trialforge.lineage.artifacts.store import LocalStore
from trialforge.lineage.git.repository import Repository
from trialforge.lineage.journal.file import BrokenJournal, JournalWriter, Tip, read_journal
from trialforge.lineage.retry import retry_each, retry_outages
from trialforge.lineage.s3.campaign_copy import Diverged, StoredCampaign
from trialforge.state.fold import State


def check_stored(copy: StoredCampaign) -> None:
    if not retry_outages(copy.pieces):
        raise BadInput(f"There is no campaign at {copy.address}; check its name and --store")


def restore_campaign(copy: StoredCampaign) -> None:
    """The caller holds the lock. The journal comes last, so a restore that breaks off leaves no half campaign."""
    folder = copy.folder
    folder.scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.scratch) as scratch:
        fetched = Path(scratch, "journal.jsonl")
        with fetched.open("wb") as file:
            file.writelines(retry_each(lambda piece: copy.bucket.read(piece.key), retry_outages(copy.pieces)))
            file.flush()
            os.fsync(file.fileno())
        here, tip = _last_tip(folder.journal), _last_tip(fetched, copy.address)
        is_behind = here.line < tip.line
        shorter, longer = (here, fetched) if is_behind else (tip, folder.journal)
        state = _state_through(longer, shorter)
        if state is None:
            raise Diverged(copy)
        _fetch_code(copy, state)
        _fetch_artifacts(copy, state, Path(scratch))
        write_whole(folder.store_note, f"{copy.store}\n")
        if is_behind:
            fetched.replace(folder.journal)
            JournalWriter(folder.journal, tip).close()


def _last_tip(journal: Path, stored_at: str = "") -> Tip:
    tip = Tip()
    try:
        for _, tip in read_journal(journal) if journal.exists() else ():  # noqa: B007
            pass
    except BrokenJournal as broken:
        if not stored_at:
            raise
        raise BrokenJournal(f"{stored_at}/journal", broken.line, broken.problem) from None
    return tip


def _state_through(journal: Path, tip: Tip) -> State | None:
    """None unless the journal passes through that tip."""
    state = State()
    for entry, reached in read_journal(journal):
        if reached.line == tip.line and reached != tip:
            return None
        state.apply(entry.event, entry.at)
    return state


def _fetch_code(copy: StoredCampaign, state: State) -> None:
    with closing(Repository(copy.folder.repository)) as repository:
        for pack in retry_each(copy.read_pack, retry_outages(copy.packs)):
            repository.objects.git("-c", "core.fsync=loose-object", "unpack-objects", "-q", stdin=pack)
        for trial in state.trials:
            if trial.commit and repository.has(trial.commit):
                repository.objects.set_ref(f"refs/trials/{trial.number}", trial.commit)
        if state.chain and state.head.commit and repository.has(state.head.commit):
            repository.set_head(state.head.commit)


def _fetch_artifacts(copy: StoredCampaign, state: State, scratch: Path) -> None:
    """One that the store lacks is for `verify` to name: the campaign can go on without it."""
    local, stored = LocalStore(copy.folder.artifacts), set(retry_outages(copy.artifacts.digests))
    for digest in worthwhile_artifacts(state).keys() & stored:
        if not local.intact(digest):
            retry_outages(partial(copy.artifacts.fetch, digest, scratch / digest))
            local.put(scratch / digest)
            remove_tree(scratch / digest)
