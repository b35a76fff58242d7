"""What a release stored opens, whole, in this one. The store in format-1/ must never change."""

import io
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from nightloom.context.images import load_image
from nightloom.scripted import bash, say
from nightloom.session import codec
from nightloom.session.entries.context import Compaction
from nightloom.session.log import SessionLog
from nightloom.store import open_store
from tests.support.repos import git
from tests.support.runs import MODEL

STORED = Path(__file__).with_name("format-1")
GREP = bash("git grep -c timezone.utc")


@pytest.fixture
def session(home):
    shutil.copytree(STORED / "store", home / "store")
    (folder,) = (home / "store/sessions").iterdir()
    return folder.name


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_every_field_of_every_entry_is_read(session):
    entries = SessionLog.load(open_store(), session).entries
    files = sorted(STORED.glob("store/sessions/*/log/*.json"))
    for entry, file in zip(entries, files, strict=True):
        assert holds(json.loads(codec.encode(entry)), json.loads(file.read_bytes())), file.name


def test_the_commands_read_it(session, cli):
    assert [row["state"] for row in cli("list", "--json").json] == ["verified"]
    assert "+    return datetime.now(timezone.utc) > invoice.due" in cli("diff", session).out
    assert "snapcompact" in cli("show", session, "--view", "full").out
    assert "Every check passes" in cli("report", session, "--output", "-").out


def test_its_frames_are_drawn_at_their_stored_size(session):
    log = SessionLog.load(open_store(), session)
    frames = log.every(Compaction)[0].frames
    sizes = [Image.open(io.BytesIO(load_image(log, frame).data)).size for frame in frames]
    assert sizes == [(frame.width, frame.height) for frame in frames] != []


def test_it_can_be_carried_on(session, prefect_api, play, cli, tmp_path):
    git(tmp_path, "clone", "-q", STORED / "billing.bundle", "billing")
    provider = play(
        lambda request: say("Done.") if "reminders.py:1" in request.last_result else GREP
    )
    changes = (f"repos={tmp_path / 'billing'}", f"model={MODEL}")
    flags = [word for change in changes for word in ("--set", change)]
    done = cli("resume", session, "--say", "Count the calls.", *flags, "--json")
    assert (done.outcome, done.json["turns"], provider.rejections) == ("verified", 33, [])
    assert provider.requests[1].last_result.split() == ["invoices.py:1", "reminders.py:1"]
    assert "Replace datetime.utcnow()" in provider.requests[0].text
