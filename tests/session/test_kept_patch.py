"""`diff` reads only the end of a long log, and damage never makes it print an earlier patch."""

import json

import pytest

from nightloom.errors import StoreError
from nightloom.session.entries.base import Checkpoint
from nightloom.session.entries.lifecycle import Claim
from nightloom.session.kept_patch import kept_patch
from nightloom.session.keys import BUNDLE_SIZE
from nightloom.session.log import SessionLog
from nightloom.store import open_store
from nightloom.store.folder import FolderStore
from tests.reports import stored

LATEST = stored.PATCH.format(3).encode()


class Watched(FolderStore):
    """A folder that stands in for a remote store, and notes each read."""

    is_remote = True

    def __init__(self, root):
        super().__init__(root)
        self.reads = []

    def read(self, key):
        self.reads.append(key)
        return super().read(key)


@pytest.fixture
def remote(tmp_path, monkeypatch):
    store = Watched(tmp_path)
    monkeypatch.setattr(stored, "open_store", lambda: store)
    return store


def ended_twice(turns=0):
    log = stored.begin()
    for _ in range(turns):
        stored.turn(log, "ok")
    stored.end(log, rate=2)
    stored.end(log, rate=3)
    return log


@pytest.mark.parametrize("turns", [0, BUNDLE_SIZE // 2 - 5, BUNDLE_SIZE // 2 - 4, BUNDLE_SIZE])
def test_the_latest_patch_is_found_wherever_the_bundles_end(store, turns):
    log = ended_twice(turns)
    assert kept_patch(store, "s") == LATEST
    assert SessionLog.load(store, "s").entries == log.entries


def test_an_ended_session_is_read_in_few_requests(remote):
    log = ended_twice(BUNDLE_SIZE + 20)
    assert kept_patch(remote, "s") == LATEST
    assert len(remote.reads) == 3
    remote.reads.clear()
    assert SessionLog.load(remote, "s").entries == log.entries
    assert len(remote.reads) == 3


def test_what_a_resume_appends_after_the_tail_is_read(remote):
    log = ended_twice()
    log.append(Claim(writer="w", host="h"))
    stored.turn(log, "", checkpoint=Checkpoint(tree="later"))
    assert SessionLog.load(remote, "s").entries == log.entries
    assert kept_patch(remote, "s") is None


def test_a_session_ends_even_if_its_tail_cannot_be_written(remote, monkeypatch):
    def refuse(key, data):
        raise StoreError("down")

    monkeypatch.setattr(remote, "write", refuse)
    log = ended_twice()
    assert SessionLog.load(remote, "s").entries == log.entries


@pytest.mark.parametrize("numbers", [[2], [2, 3], [2, 3, 4, 5], [17, 18, 19]])
def test_missing_entries_are_named_and_give_no_earlier_patch(cli, numbers):
    log = ended_twice(5)
    log.store.delete(map(log.keys.entry, numbers))
    done = cli("diff", "s")
    assert (done.code, done.out) == (4, "")
    assert f"Entry {numbers[0]} is missing" in done.err


def test_a_corrupt_entry_gives_an_error_or_the_right_patch(cli):
    log = ended_twice(5)
    printed = set()
    for key in (log.keys.entry(entry.id) for entry in log.entries):
        whole = log.store.read(key)
        log.store.write(key, whole[:20])
        done = cli("diff", "s")
        printed.add((done.code, done.out, f"{key} is corrupt" in done.err))
        log.store.write(key, whole)
    assert printed == {(0, LATEST.decode(), False), (4, "", True)}


def test_a_newer_format_is_refused_though_the_end_of_its_log_can_be_read():
    log = ended_twice(5)
    log.store.write(log.keys.entry(1), json.dumps({"format": 99}).encode())
    with pytest.raises(StoreError, match="format 99"):
        kept_patch(open_store(), "s")
