"""Folders in a bucket: each is one tar file under the digest of its files."""

import hashlib
import re
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from trialforge.errors import TrialforgeError
from trialforge.lineage.artifacts.store import folder_digest, listing_digest
from trialforge.lineage.s3.bucket import Bucket, Missing
from trialforge.s3_address import is_plain_key

_DIGEST = re.compile(r"[0-9a-f]{64}")


class BucketStore:
    """An `ArtifactStore`. While the server is away its methods raise `StoreAway`."""

    def __init__(self, bucket: Bucket, prefix: str, scratch: Path) -> None:
        self._bucket, self._prefix, self._scratch = bucket, prefix, scratch

    def address(self, digest: str) -> str:
        return self._bucket.address(self._key(digest))

    def put(self, folder: Path) -> str:
        digest = folder_digest(folder)
        self.put_as(digest, {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")})
        return digest

    def put_as(self, digest: str, entries: Mapping[str, Path]) -> None:
        """For files that lie anywhere, and whose digest is known. A link stands for what it leads to."""
        with self._draft() as draft:
            with tarfile.open(draft, "w", dereference=True) as archive:
                for name, path in sorted(entries.items()):
                    archive.add(path, name, recursive=False)
            self._bucket.upload(self._key(digest), draft)

    def has(self, digest: str) -> bool:
        return bool(_DIGEST.fullmatch(digest)) and bool(self._bucket.size(self._key(digest)))

    def intact(self, digest: str) -> bool:
        with self._draft() as draft:
            return self._download(digest, draft) is None

    def fetch(self, digest: str, dest: Path) -> None:
        with self._draft() as draft:
            if problem := self._download(digest, draft):
                raise TrialforgeError(f"{self.address(digest)} is {problem}.")
            dest.mkdir(parents=True, exist_ok=True)
            with tarfile.open(draft, "r:") as archive:
                archive.extractall(dest, filter=_readable)

    def remove(self, digest: str) -> None:
        if _DIGEST.fullmatch(digest):
            self._bucket.delete(self._key(digest))

    def digests(self) -> list[str]:
        keys = (stored.key for stored in self._bucket.uploaded(f"{self._prefix}/"))
        names = (key.removeprefix(f"{self._prefix}/").removesuffix(".tar") for key in keys)
        return [name for name in names if _DIGEST.fullmatch(name)]

    def _key(self, digest: str) -> str:
        return f"{self._prefix}/{digest}.tar"

    def _download(self, digest: str, draft: Path) -> str | None:
        """What is wrong with it."""
        if not _DIGEST.fullmatch(digest):
            return "missing"
        try:
            self._bucket.download(self._key(digest), draft)
        except Missing:
            return "missing"
        return None if _digest_of(draft) == digest else "damaged"

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        self._scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix="tar-", dir=self._scratch, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder, "folder.tar")


def _digest_of(file: Path) -> str | None:
    """None unless it holds plain files and folders alone, all inside itself."""
    files = {}
    try:
        with tarfile.open(file, "r:") as archive:
            for member in archive:
                if not (member.isfile() or member.isdir()) or not is_plain_key(member.name):
                    return None
                if source := archive.extractfile(member):
                    digest = hashlib.sha256()
                    while block := source.read(2**20):
                        digest.update(block)
                    files[member.name] = digest.hexdigest()
    except tarfile.TarError:
        return None
    return listing_digest(files)


def _readable(member: tarfile.TarInfo, dest: str) -> tarfile.TarInfo:
    """A sandbox may run as another user than the one who packed it."""
    mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return tarfile.data_filter(member, dest).replace(mode=mode, deep=False)
