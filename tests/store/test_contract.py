"""What every store must do."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nightloom.errors import BadInput, StoreError
from nightloom.store import open_store, require_exclusive_creation
from nightloom.store.folder import FolderStore


def test_what_was_written_is_read_back(store):
    store.write("a/b/one", b"\x00\xff")
    store.write("a/b/empty", b"")
    assert store.read_many(["a/b/one", "a/b/empty", "a/b/none"]) == [b"\x00\xff", b"", None]


def test_write_replaces_and_create_does_not(store):
    assert store.create("a/key", b"first")
    assert not store.create("a/key", b"second")
    assert store.read("a/key") == b"first"
    store.write("a/key", b"third")
    assert store.read("a/key") == b"third"


def test_of_racing_creators_exactly_one_wins(store):
    writers = 8
    start = threading.Barrier(writers)

    def race(key, writer):
        start.wait()
        return store.create(key, bytes([writer]))

    with ThreadPoolExecutor(writers) as pool:
        for key in (f"race/{lap}" for lap in range(10)):
            won = list(pool.map(race, [key] * writers, range(writers)))
            assert won.count(True) == 1
            assert store.read(key) == bytes([won.index(True)])


def test_scan_lists_one_folder_in_order_beyond_a_page(store):
    keys = [f"s/a/log/{number:04}" for number in range(1010)]
    for key in (*keys, "s/ab/log/0000"):
        store.write(key, b"xy")
    assert [item.key for item in store.scan("s/a")] == keys
    assert [(i.key, i.size) for i in store.scan("s/a", after=keys[-2])] == [(keys[-1], 2)]
    assert store.scan("nothing") == []
    store.delete([*keys, "s/a/absent"])
    assert [item.key for item in store.scan("s")] == ["s/ab/log/0000"]


def test_a_sound_store_passes_the_probe_every_time(store):
    require_exclusive_creation(store)
    require_exclusive_creation(store)
    assert not store.create("probe", b"")


def test_a_store_that_ignores_conditional_writes_is_refused(tmp_path):
    class Careless(FolderStore):
        def create(self, key, data):
            self.write(key, data)
            return True

    with pytest.raises(BadInput, match="ignores conditional writes"):
        require_exclusive_creation(Careless(tmp_path))


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(StoreError, match="taken"):
        open_store(str(tmp_path / "taken")).write("a/key", b"")


def test_an_unknown_kind_of_store_is_refused():
    with pytest.raises(BadInput, match="s3://bucket/prefix"):
        open_store("gs://bucket")


@pytest.mark.services
def test_a_missing_bucket_is_bad_input(s3_store, monkeypatch, cli):
    monkeypatch.setenv("NIGHTLOOM_STORE", "s3://no-such-bucket/x")
    done = cli("list")
    assert done.code == 2
    assert "no-such-bucket does not exist" in done.err


@pytest.mark.services
def test_a_wrong_secret_is_bad_input(s3_store, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(BadInput, match="AWS_"):
        open_store().read("a/key")
