from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.toy_task import write_files
from trialforge.errors import TrialforgeError
from trialforge.lineage.artifacts import LocalStore

FILES = {"weights": "123", "tokenizer/merges": "a b"}


@pytest.fixture
def store(tmp_path):
    return LocalStore(tmp_path / "store")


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


def test_an_empty_artifact_is_kept(store, tmp_path):
    (tmp_path / "empty").mkdir()
    assert store.intact(store.put(tmp_path / "empty"))


def test_slots_that_put_the_same_files_leave_one_copy(store, folder):
    with ThreadPoolExecutor(8) as pool:
        (digest,) = set(pool.map(store.put, [folder] * 16))
    assert [path.name for path in store.root.iterdir()] == [digest]
    assert store.intact(digest)


@pytest.mark.parametrize("name", ["weights", "added"])
def test_a_damaged_artifact_is_refused_and_the_next_put_mends_it(store, folder, tmp_path, name):
    digest = store.put(folder)
    (store.root / digest / name).write_text("999")
    assert store.has(digest) and not store.intact(digest)
    with pytest.raises(TrialforgeError, match="damaged"):
        store.fetch(digest, tmp_path / "fetched")
    assert store.intact(store.put(folder))


def test_a_removed_artifact_is_gone(store, folder, tmp_path):
    digest = store.put(folder)
    store.remove(digest)
    store.remove(digest)
    assert list(store.root.iterdir()) == []
    with pytest.raises(TrialforgeError, match="missing"):
        store.fetch(digest, tmp_path / "fetched")


def test_a_digest_cannot_name_a_path(store, folder):
    assert store.digests() == []
    store.put(folder)
    store.remove("../artifact")
    assert folder.is_dir() and not store.has("../artifact")
