import gzip
import json
import re

import httpx
import pytest

from nightloom.agent.checks import judge
from nightloom.forge import pacing
from nightloom.scripted import bash, say
from nightloom.store import open_store
from tests.support.forges import Refusal
from tests.support.repos import commit_files, git
from tests.support.runs import finish, wait_for

GITEA = pytest.param("gitea", marks=pytest.mark.services)
BRANCH = "nightloom/rate"
EDIT = [bash("echo 'RATE = 2' > app.py"), say("Done.")]


def on(*kinds):
    return pytest.mark.parametrize("forge", kinds, indirect=True)


def sent(done):
    return [request.body for request in done.requests]


def is_opening(method, path):
    return method == "POST" and path.endswith("/pulls")


@pytest.fixture
def night(run, url):
    def call(script=EDIT, **settings):
        job = {"name": "rate", "repos": [url], "verify": "grep -q 2 app.py"}
        return run(script, **(job | {"publish": {"pullRequest": True}} | settings))

    return call


@on("github", GITEA)
def test_five_nights_give_one_pull_request_and_only_the_first_costs_anything(
    forge, url, repo, night, person_pushes, tip
):
    first = night()
    assert (first.outcome, first.json["branch"]) == ("verified", BRANCH), first.err

    def later(outcome):
        before, done = tip(BRANCH), night(setup="exit 1")
        assert (done.outcome, done.code, done.requests) == (outcome, 0, [])
        assert done.json["pullRequest"] == first.json["pullRequest"]
        assert tip(BRANCH) == before

    later("already-open")
    person_pushes("main", {"other.txt": "Unrelated\n"})
    later("already-open")
    person_pushes(BRANCH, {"note.txt": "Mine\n"})
    later("taken-over")
    forge.settle(url, 1, "closed")
    git(repo, "push", "-q", forge.pushable(url), f":{BRANCH}")
    later("declined")
    assert len(forge.listed(url)) == 1


@on("github", GITEA)
@pytest.mark.services
def test_a_merged_pull_request_makes_way_unless_a_person_pushed_afterwards(
    forge, url, night, person_pushes
):
    night()
    person_pushes(BRANCH, {"note.txt": "From the review\n"})
    forge.settle(url, 1, "merged")
    again = [bash("echo 'RATE = 22' > app.py"), say("Done.")]
    assert night(again).outcome == "verified"
    forge.settle(url, 2, "merged")
    person_pushes(BRANCH, {"later.txt": "Not merged\n"})
    assert night([]).outcome == "taken-over"


@on("gitlab", GITEA)
def test_foreign_words_stay_words_in_the_title_the_commit_and_the_receipt(
    forge, url, night, tmp_path
):
    words = "Fixes #1 for @tester [skip ci]\n/close\n<img src=x> **bold**"
    done = night([EDIT[0], say(words)], task=words, verify="grep -q 2 app.py # closes #1")
    assert done.outcome == "verified", done.err
    [pull] = forge.listed(url)
    git(tmp_path, "clone", "-qb", BRANCH, forge.pushable(url), "copy")
    assert pull.draft and "| failed | passed |" in pull.body and done.session in pull.body
    for written in (pull.title, pull.body, git(tmp_path / "copy", "log", "-1", "--format=%B")):
        live = r"(?im)(fixes|closes) #1|@tester|^/close|(?<!\\)<img|(?<!\\)\[skip ci"
        assert not re.search(live, written)


def test_a_pull_request_that_was_made_despite_a_bad_gateway_is_not_made_twice(forge, night):
    def fail(method, path):
        if is_opening(method, path):
            raise Refusal(502, "Bad Gateway")

    forge.after = fail
    done = night(name=None)
    assert done.outcome == "verified" and done.json["pullRequest"].endswith("/pull/1")
    assert sum(is_opening(*request) for request in forge.requests) == 1
    assert night(name=None).outcome == "already-open"


def test_a_refusal_after_the_push_keeps_the_patch_and_a_resume_only_publishes(forge, night, cli):
    def refuse(method, path):
        if is_opening(method, path):
            raise Refusal(403, "Resource not accessible by personal access token")

    forge.before = refuse
    failed = night(setup="true")
    assert (failed.outcome, failed.code, failed.json["filesChanged"]) == ("error", 4, ["app.py"])
    assert sum(is_opening(*request) for request in forge.requests) == 1
    forge.before = forge.after
    done = cli("resume", failed.session, "--json")
    assert done.outcome == "verified" and "true · passed" not in done.err
    assert (len(failed.requests), forge.pushes, len(forge.pulls)) == (2, 1, 1)


@pytest.mark.services
def test_a_process_killed_between_push_and_pull_request_leaves_one_after_a_resume(
    forge, url, prefect_api, play, job_file, spawn, cli
):
    def kill(method, path):
        if is_opening(method, path):
            child.kill()
            raise Refusal(400, "It never arrived")

    forge.before, provider = kill, play(EDIT)
    job = job_file(repos=[url], publish={"pullRequest": True})
    child = spawn("run", "--job", job, "--session", "killed")
    assert finish(child).code == -9 and (forge.pushes, forge.pulls) == (1, [])
    forge.before = forge.after
    assert cli("resume", "killed", "--json").outcome == "unverified"
    assert (len(provider.requests), forge.pushes, len(forge.pulls)) == (2, 1, 1)


@pytest.mark.services
@on("gitea")
def test_on_a_real_forge_the_receipt_links_nobody_and_merging_closes_nothing(forge, url, night):
    path = forge.path(url)
    forge.api("POST", f"{path}/issues", {"title": "Stay open"})
    words = f"Fixes #1, closes {url.removesuffix('.git')}/issues/1\n@tester <b>x</b> [a](b)"
    assert night([EDIT[0], say(words)], task=words).outcome == "verified"
    page = {"Text": forge.listed(url)[0].body, "Mode": "comment", "Context": path[6:]}
    login = {"Authorization": f"token {forge.token}"}
    html = httpx.post(f"{forge.url}/api/v1/markup", json=page, headers=login).text
    assert "<table>" in html and "<b>" not in html and not re.search('href="(?!#)', html)
    forge.settle(url, 2, "merged")
    wait_for(lambda: len(forge.api("GET", f"{path}/commits")) == 2)
    assert forge.api("GET", f"{path}/issues/1")["state"] == "open"
    assert forge.api("GET", f"{path}/issues/1/timeline") in (None, [])


def test_a_reviewed_patch_is_published_later_and_more_work_updates_it(forge, url, night, cli):
    more = [bash("echo more > more.txt"), say("Added.")]
    first = night([*EDIT, *more], publish={})
    assert not forge.pulls and not forge.requests
    done = cli("resume", first.session, "--set", "publish.pullRequest=true", "--json")
    assert done.outcome == "verified" and len(first.requests) == 2
    published = git(forge.pushable(url), "diff", "--full-index", "main", BRANCH)
    assert published.split("@@")[1:] == cli("diff", first.session).out.strip().split("@@")[1:]
    assert cli("resume", first.session, "--say", "More.", "--json").outcome == "verified"
    [pull] = forge.pulls
    assert "more.txt" in pull.body and git(forge.pushable(url), "show", f"{BRANCH}:more.txt")


def test_a_token_that_expires_during_the_work_is_fetched_again(forge, night, tmp_path, monkeypatch):
    (issued := tmp_path / "token").write_text(forge.token)

    def retire_first(session):
        forge.token = "Wn52second9ForgeToken07pL"
        issued.write_text(forge.token)
        return judge(session)

    monkeypatch.setattr("nightloom.tasks.checkout.judge", retire_first)
    done = night(forges=[{"url": forge.url, "kind": "github", "tokenCommand": f"cat {issued}"}])
    assert done.outcome == "verified" and forge.token.startswith("Wn52") and len(forge.pulls) == 1


def test_the_token_reaches_neither_the_model_nor_the_store_nor_the_forges_pages(forge, night):
    look = bash("env; git remote -v; cat .git/config; git config --list; echo 'RATE = 2' > app.py")
    done = night([look, say(f"I guess {forge.token}.")])
    assert done.outcome == "verified" and "origin" in done.requests[-1].last_result
    store = open_store()
    keys = [item.key for item in store.scan("sessions")]
    stored = [gzip.decompress(store.read(k)) if k[-3:] == ".gz" else store.read(k) for k in keys]
    assert forge.token not in str([sent(done), done.out, done.err, stored, forge.pulls])


def test_a_token_in_the_url_is_used_and_never_shown(forge, url, night, monkeypatch):
    monkeypatch.delenv("PUSHER")
    with_token = url.replace("://", f"://bot:{forge.token}@")
    done = night([bash("git remote -v; cat .git/config"), *EDIT], repos=[with_token], publish={})
    failed = night(repos=[with_token.replace("billing", "missing")], publish={})
    assert (done.outcome, failed.outcome) == ("verified", "bad-input")
    seen = [sent(done), done.out, done.err, failed.out, failed.err, failed.log.entries]
    assert forge.token not in str(seen)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"forges": []}, "not on a known forge"),
        ({"env": ["PUSHER"]}, "would hand PUSHER"),
        ({"token": ""}, "no token"),
        ({"token": "Wrong4Token99"}, "could not be cloned"),
        ({"read_only": True}, "cannot push"),
    ],
)
def test_what_would_stop_publishing_is_bad_input_before_any_spend(
    forge, night, monkeypatch, settings, cause
):
    settings = dict(settings)
    monkeypatch.setenv("PUSHER", settings.pop("token", forge.token))
    forge.read_only = {"billing"} if settings.pop("read_only", False) else set()
    done = night(**settings)
    assert (done.outcome, done.requests) == ("bad-input", [])
    assert cause in done.json["message"]


@pytest.mark.services
def test_a_shallow_checkout_is_published_to_its_origin_but_not_with_unpushed_commits(
    forge, url, night, person_pushes, tmp_path
):
    person_pushes("main", {"second.txt": "2\n"})
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{forge.pushable(url)}", "runner")
    git(checkout := tmp_path / "runner", "remote", "set-url", "origin", url)
    person_pushes("main", {"third.txt": "3\n"})
    commit_files(checkout, {"private.txt": "Not ready\n"})
    refused = night(repos=[str(checkout)])
    assert (refused.outcome, refused.requests, forge.pushes) == ("bad-input", [], 0)
    assert "would also publish" in refused.json["message"]
    git(checkout, "checkout", "-q", "--detach", "HEAD~")
    assert night(repos=[str(checkout)]).outcome == "verified"
    assert git(forge.pushable(url), "diff", "--name-only", f"main...{BRANCH}") == "app.py"


@pytest.mark.services
def test_waiting_for_a_turn_is_not_counted_as_working_time(forge, night, monkeypatch):
    monkeypatch.setattr(pacing, "WINDOW_SECONDS", 1)
    store, taken = open_store(), pacing.take_slot

    def behind_another(*arguments):
        taken(store, "rate", 1, None)
        return taken(*arguments)

    monkeypatch.setattr("nightloom.publishing.pull_request.take_slot", behind_another)
    done = night(publish={"pullRequest": True, "perHour": 1})
    assert done.outcome == "verified" and "publish.perHour is reached" in done.err
    assert (
        done.json["seconds"] < (done.log.entries[-1].at - done.log.start.at).total_seconds() - 0.9
    )


@pytest.mark.services
def test_a_throttled_fleet_waits_and_a_real_refusal_fails_at_once(forge, repo, night):
    urls = [forge.create_repository(repo, f"r{number:02}") for number in range(20)]
    throttled = []

    def limit(method, path):
        if is_opening(method, path) and "/r13/" in path:
            raise Refusal(403, "Resource not accessible by integration")
        if is_opening(method, path) and len(forge.pulls) >= 5 and not throttled:
            throttled.append(path)
            raise Refusal(403, "You have exceeded a secondary rate limit.", {"Retry-After": 2})

    forge.before = limit
    sessions = night(repos=urls).json["sessions"]
    [failed] = [session for session in sessions if session["outcome"] != "verified"]
    assert throttled and len(forge.pulls) == 19, json.dumps(failed)
    assert (failed["outcome"], failed["filesChanged"]) == ("error", ["app.py"])
    assert forge.requests.count(("POST", "/api/v3/repos/acme/r13/pulls")) == 1
