import io
import re
from pathlib import Path

import PIL.Image

from nightloom.outcomes import Outcome
from nightloom.providers.messages import Image
from nightloom.reports import pages
from nightloom.reports.charts import context_chart, timeline_of
from nightloom.reports.diffs import parse_diff
from nightloom.scripted import bash, say
from nightloom.session.entries.context import Compaction, Fold
from nightloom.session.entries.conversation import Prompt
from nightloom.session.entries.lifecycle import Claim
from nightloom.store import open_store
from tests.reports import stored
from tests.support.repos import commit_files, git

SCRIPT = "<script>alert(1)</script>"


def page(cli, name="s"):
    done = cli("report", name, "--output", "-")
    assert done.code == 0, done.err
    return done.out


def test_the_page_goes_to_a_file_whose_path_is_printed(cli, home, tmp_path):
    stored.end(stored.begin())
    path = Path(cli("report", "s").out.strip())
    assert path.is_relative_to(home)
    assert "+RATE = 2" in path.read_text()
    assert cli("report", "s", "-o", tmp_path / "new/a.html").out == f"{tmp_path}/new/a.html\n"
    assert "give --output a file" in cli("report", "s", "-o", tmp_path).err
    assert cli("report", "absent").code == 2


def test_other_users_cannot_read_the_reports_in_the_home(cli, home):
    stored.end(stored.begin())
    assert Path(cli("report", "s").out.strip()).stat().st_mode & 0o077 == 0


def test_a_token_that_the_patch_removes_is_masked_on_the_page_but_not_in_the_patch(run, cli, repo):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    commit_files(repo, {"app.py": f"TOKEN = '{token}'\n"})
    done = run([bash("echo 'TOKEN = None' > app.py"), say("Done.")])
    assert token in cli("diff", done.session).out
    html = page(cli, done.session)
    assert token not in html and "+TOKEN = None" in html


def test_markup_from_any_source_stays_text(cli):
    log = stored.begin(repo="/repos/<img src=x>", task=SCRIPT)
    stored.turn(log, SCRIPT)
    stored.reply(log, SCRIPT)
    log.append(
        Compaction(
            method="handoff",
            reason=SCRIPT,
            summary=SCRIPT,
            first_kept=2,
            tokens_before=2,
            tokens_after=1,
        )
    )
    stored.end(log, Outcome.BLOCKED, SCRIPT, rate=SCRIPT)
    html = page(cli)
    assert "<script" not in html and "<img" not in html
    assert html.count("&lt;script&gt;") >= 8


def test_an_image_that_came_with_a_prompt_is_shown(cli):
    log = stored.begin()
    PIL.Image.new("RGB", (4, 3)).save(png := io.BytesIO(), "PNG")
    image = log.put_image(Image("image/png", png.getvalue(), 4, 3))
    log.append(Prompt(text="Like this.", origin="say", images=(image,)))
    assert '<img src="data:image/png' in page(cli)
    assert "[image, 4×3]" in cli("show", "s").out


def test_the_transcript_is_in_display_order(cli):
    log = stored.begin()
    stored.turn(log, "ARCHIVED")
    kept = stored.turn(log, "KEPT")
    sizes = {"tokens_before": 2, "tokens_after": 1}
    log.append(
        Compaction(method="handoff", reason="", summary="SUMMARY", first_kept=kept.id - 1, **sizes)
    )
    stored.turn(log, "LATER")
    stored.end(log)
    for text in (page(cli), cli("show", "s").out):
        order = dict.fromkeys(re.findall("ARCHIVED|KEPT|SUMMARY|LATER", text))
        assert list(order) == ["KEPT", "SUMMARY", "LATER"]


def test_a_session_that_has_not_ended_is_not_given_an_outcome(cli):
    log = stored.begin()
    assert "<title>waiting" in page(cli)
    log.append(Claim(writer="w", host="h", at="2020-01-01T00:00:00Z"))
    assert "<title>interrupted" in page(cli)
    log.append(Claim(writer="w", host="h"))
    assert "<title>running" in page(cli)


def test_a_killed_sessions_diff_comes_from_its_checkpoints(run, cli, repo):
    done = run([bash("echo 'RATE = 2' > app.py")], limits={"turns": 1})
    log = done.log
    open_store().delete(log.keys.entry(e.id) for e in log.entries if e.type in ("patch", "end"))
    assert "+RATE = 2" in page(cli, done.session)
    repo.rename(repo.with_name("moved"))
    assert "The diff cannot be shown" in page(cli, done.session)


def test_only_the_longest_texts_are_cut_when_the_page_is_full(cli, monkeypatch):
    monkeypatch.setattr(pages, "TRANSCRIPT_CHARS", 10_000)
    log = stored.begin()
    for output in ("a" * 3000, "b" * 50_000):
        stored.turn(log, output)
    html = page(cli)
    assert "a" * 3000 in html
    assert html.count("characters cut") == 1
    assert len(html) < 30_000


def test_a_long_chart_keeps_its_peak_and_every_fold():
    log = stored.begin()
    for number in range(300):
        stored.reply(log, "Hm.", tokens=80_000 if number == 151 else 1000)
        if number % 100 == 0:
            log.append(Fold(through=1, reason="it pays"))
    chart = context_chart(timeline_of(log.entries), width=300)
    points = re.search(r'<polyline points="(.*?)"', chart)[1].split()
    assert len(points) < 150
    assert len({point.split(",")[1] for point in points}) == 2
    assert chart.count('class="fold"') == 3


def test_a_diff_names_unusual_renamed_and_binary_files(repo):
    commit_files(repo, {"café x.sql": "a\n-- b\n", "old.txt": "one\ntwo\n"})
    git(repo, "mv", "old.txt", "a much longer name.txt")
    commit_files(repo, {"café x.sql": "a\n++ c\n", "logo.bin": b"\0\1"})
    patch = git(repo, "-c", "core.quotePath=true", "diff", "-M", "--binary", "HEAD~")
    files = {file.path: file for file in parse_diff(patch, 10_000).files}
    assert list(files) == ["a much longer name.txt", "café x.sql", "logo.bin"]
    assert files["café x.sql"].lines[-2:] == [("del", 2, "--- b"), ("add", 2, "+++ c")]
    assert files["logo.bin"].lines[-1].text == "binary file"
    assert parse_diff(patch, 100).is_cut


def test_a_run_shows_failures_by_cause_and_then_every_diff(cli):
    good, bad = (Outcome.VERIFIED, "Fine."), (Outcome.SETUP_FAILED, SCRIPT)
    stored.fleet([good, bad, None, bad])
    html = page(cli, "night")
    assert "<script" not in html
    assert '<div class="meta">r1, r3</div>' in html
    assert re.findall(r"<b>(r\d)</b>", html) == ["r1", "r3", "r0", "r2"]
    assert re.findall(r"\+RATE = (\d+)", html) == ["101", "103", "100"]
