"""What `gc` deletes, and what it leaves."""

import os
from pathlib import Path

from nightloom.outcomes import Outcome
from nightloom.session.entries.lifecycle import COLLECTOR, Claim
from nightloom.session.status import write_status
from nightloom.store.folder import UNFINISHED
from tests.reports import stored


def ended(name):
    stored.end(log := stored.begin(name))
    write_status(log, is_claimed=False)
    return log


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))


def test_reports_outlive_their_sessions_and_runs(cli, home):
    ended("old")
    stored.fleet([(Outcome.VERIFIED, "Done.")])
    age(home / "store")
    reports = [Path(cli("report", name).out.strip()) for name in ("old", "night")]
    assert cli("gc").out.startswith("old\nnight\n")
    assert all(report.exists() for report in reports)


def test_a_gc_that_died_after_its_claim_is_finished_by_the_next(cli, home):
    log = ended("old")
    age(home / "store")
    log.append(Claim(writer=COLLECTOR, host="h"))
    assert "Deleted 1 session," in cli("gc").out


def test_a_recent_entry_that_only_reads_like_that_claim_keeps_its_session(cli, home):
    log = ended("resumed")
    age(home / "store")
    stored.reply(log, stored.ToolCall(id="c", name="mcp", arguments={"writer": COLLECTOR}))
    assert "Deleted 0 sessions" in cli("gc").out


def test_what_a_killed_writer_half_wrote_goes_too(cli, home):
    ended("old")
    (home / f"store/sessions/old/log/{UNFINISHED}x").write_text("source code")
    age(home / "store")
    cli("gc")
    assert list((home / "store/sessions").iterdir()) == []
