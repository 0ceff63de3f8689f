"""A stage's `s3://` data, as a local copy in which only what has changed is downloaded again.

The copy mirrors the bucket's tree, so held-out data that lies inside other data is masked as it is on a disk.
"""

import json
import logging
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from trialforge.errors import BadInput
from trialforge.files import remove_tree, write_whole
from trialforge.lineage.locks import alone
from trialforge.lineage.retry import Stopped, retry_each, retry_outages
from trialforge.lineage.s3.bucket import Bucket, Stored
from trialforge.s3_address import is_plain_key, split_address
from trialforge.units import format_size

log = logging.getLogger(__name__)


def download(address: str, copy: Path, stopped: Stopped) -> None:
    """Make `copy`, which is the address's `local_copy`, the same as that object or as all under that prefix."""
    name, key = split_address(address)
    root = copy.parents[key.count("/")] if key else copy
    index, drafts = (root.with_name(f".{name}.{suffix}") for suffix in ("json", "drafts"))
    with closing(Bucket(f"s3://{name}")) as bucket, alone(root.with_name(f".{name}.lock"), stopped):
        wanted = _objects(retry_outages(partial(bucket.listing, key), stopped), address, key)
        _remove_others(copy, {root / stored.key for stored in wanted})
        stamps = _read_index(index)
        stale = [stored for stored in wanted if stamps.get(stored.key) != _stamp(stored, root / stored.key)]
        if not stale:
            return
        log.info("Downloading %s of %s.", format_size(sum(stored.size for stored in stale)), address)
        remove_tree(drafts)
        drafts.mkdir()

        def fetch(stored: Stored) -> Path:
            draft = Path(mkdtemp(dir=drafts), "draft")
            bucket.download(stored.key, draft)
            return draft

        try:
            for stored, draft in zip(stale, retry_each(fetch, stale, stopped), strict=True):
                _place(draft, root / stored.key)
                stamps[stored.key] = _stamp(stored, root / stored.key)
        finally:
            write_whole(index, json.dumps(stamps))
        remove_tree(drafts)


def _objects(listed: list[Stored], address: str, key: str) -> list[Stored]:
    files = [stored for stored in listed if not stored.key.endswith("/")]  # the rest mark folders
    inside = [stored for stored in files if not key or stored.key.startswith(f"{key}/")]
    if not (found := inside or [stored for stored in files if stored.key == key]):
        raise BadInput(f"There is no data at {address}; upload it, or correct the task file")
    keys = {stored.key for stored in found}
    for each in keys:
        if not is_plain_key(each) or not keys.isdisjoint(map(str, Path(each).parents)):
            raise BadInput(f"{address} holds the key {each!r}, which cannot be a file's path; rename it")
    return found


def _remove_others(copy: Path, files: set[Path]) -> None:
    folders = {folder for file in files for folder in file.parents}
    for path in sorted([*copy.rglob("*"), copy], reverse=True):
        if path.is_dir() and path not in folders:
            path.rmdir()
        elif path.is_file() and path not in files:
            path.unlink()


def _read_index(index: Path) -> dict[str, str]:
    try:
        return dict(json.loads(index.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _stamp(stored: Stored, file: Path) -> str:
    """The server's digest of the object, and what shows that the copy was not touched since."""
    status = file.stat() if file.is_file() else None
    return f"{stored.etag} {status and status.st_size} {status and status.st_mtime_ns}"


def _place(draft: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(file)
    draft.parent.rmdir()
