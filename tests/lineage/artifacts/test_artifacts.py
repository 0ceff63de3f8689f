"""What every artifact store must do."""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.services.s3_server import BUCKET
from tests.support.tasks.toy_task import write_files
from trialforge.errors import TrialforgeError
from trialforge.lineage.artifacts.store import LocalStore
from trialforge.lineage.s3.artifacts import BucketStore
from trialforge.lineage.s3.bucket import Bucket

FILES = {"weights": "123", "tokenizer/merges": "a b"}


class OnDisk(LocalStore):
    def everything(self):
        return [path.name for path in self.root.iterdir()]

    def tamper(self, digest, name):
        (self.root / digest / name).write_text("999")


class InS3(BucketStore):
    def __init__(self, address, scratch):
        self.bucket, self.scratch = Bucket(address), scratch
        super().__init__(self.bucket, "artifacts", scratch)

    def everything(self):
        return [Path(stored.key).stem for stored in self.bucket.listing("")]

    def tamper(self, digest, name):
        self.fetch(digest, self.scratch / "tampered")
        files = write_files(self.scratch / "tampered", {name: "999"})
        self.put_as(digest, {str(path.relative_to(files)): path for path in files.rglob("*")})


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.service)])
def store(request, tmp_path):
    if request.param == "folder":
        return OnDisk(tmp_path / "store")
    request.getfixturevalue("line")
    return InS3(f"s3://{BUCKET}/{secrets.token_hex(4)}", tmp_path / "scratch")


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "artifact", FILES)


def test_what_was_put_is_fetched_whole(store, folder, tmp_path):
    digest = store.put(folder)
    (folder / "weights").write_text("changed afterwards")
    store.fetch(digest, tmp_path / "fetched")
    assert {name: (tmp_path / "fetched" / name).read_text() for name in FILES} == FILES


def test_the_digest_depends_on_names_and_contents_alone(store, folder, tmp_path):
    same = store.put(write_files(tmp_path / "same", FILES))
    edited = store.put(write_files(tmp_path / "edited", FILES | {"weights": "124"}))
    renamed = store.put(write_files(tmp_path / "renamed", {"weight": "123", "tokenizer/merges": "a b"}))
    assert store.put(folder) == same
    assert store.digests() == sorted([same, edited, renamed])
    assert len(store.digests()) == 3


def test_odd_names_empty_folders_and_programs_survive(store, folder, tmp_path):
    names = ["a b?#%+é", os.fsdecode(b"latin-\xe9"), "deep/" * 30 + "file"]
    write_files(folder, dict.fromkeys(names, "odd"))
    (folder / "empty").mkdir()
    (folder / "weights").chmod(0o555)
    store.fetch(store.put(folder), tmp_path / "fetched")
    assert [(tmp_path / "fetched" / name).read_text() for name in names] == ["odd"] * 3
    assert (tmp_path / "fetched/empty").is_dir() and (tmp_path / "fetched/weights").stat().st_mode & 0o100


def test_an_empty_artifact_is_kept(store, tmp_path):
    (tmp_path / "empty").mkdir()
    assert store.intact(store.put(tmp_path / "empty"))


def test_slots_that_put_the_same_files_leave_one_copy(store, folder):
    with ThreadPoolExecutor(8) as pool:
        (digest,) = set(pool.map(store.put, [folder] * 16))
    assert store.everything() == [digest]
    assert store.intact(digest)


@pytest.mark.parametrize("name", ["weights", "added"])
def test_a_damaged_artifact_is_refused_and_the_next_put_mends_it(store, folder, tmp_path, name):
    digest = store.put(folder)
    store.tamper(digest, name)
    assert store.has(digest) and not store.intact(digest)
    with pytest.raises(TrialforgeError, match="damaged"):
        store.fetch(digest, tmp_path / "fetched")
    assert store.intact(store.put(folder))


def test_a_removed_artifact_is_gone(store, folder, tmp_path):
    digest = store.put(folder)
    store.remove(digest)
    store.remove(digest)
    assert store.everything() == []
    with pytest.raises(TrialforgeError, match="missing"):
        store.fetch(digest, tmp_path / "fetched")


def test_a_digest_cannot_name_a_path(store, folder):
    assert store.digests() == []
    store.put(folder)
    store.remove("../artifact")
    assert folder.is_dir() and not store.has("../artifact")
