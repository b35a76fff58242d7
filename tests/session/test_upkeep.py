"""What `gc` leaves behind: nothing of a deleted session, and all of any other."""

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


def test_the_reports_of_deleted_sessions_and_runs_go_with_them(cli, home, tmp_path):
    ended("old")
    stored.fleet([(Outcome.VERIFIED, "Done.")])
    age(home / "store")
    ended("new")
    reports = [Path(cli("report", name).out.strip()) for name in ("old", "night", "new")]
    cli("report", "old", "--output", saved := tmp_path / "old.html")
    assert cli("gc", "--dry-run").out.startswith("old\nnight\n")
    assert all(report.exists() for report in reports)
    assert cli("gc").code == 0
    assert [path.exists() for path in (*reports, saved)] == [False, False, True, True]


def test_a_report_that_cannot_be_deleted_is_named_and_the_next_gc_finishes(cli, home):
    ended("old")
    age(home / "store")
    (in_the_way := home / "reports/old.html").mkdir(parents=True)
    done = cli("gc")
    assert (done.code, f"Cannot delete {in_the_way}" in done.err) == (4, True)
    in_the_way.rmdir()
    assert "Deleted 1 session," in cli("gc").out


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
