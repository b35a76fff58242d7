import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nightloom.config.loading import home_config, job_from
from nightloom.errors import BadInput, Cancelled, NightloomError
from nightloom.forge.access import open_forge, try_server
from nightloom.forge.base import Proposal
from nightloom.forge.github import GitHub
from nightloom.forge.pacing import take_slot
from nightloom.forge.servers import Server, find_server, known_servers
from nightloom.stopping import StopSignal
from nightloom.workspace.source import Source
from tests.support.forges import HIDDEN, PAGE_SIZE, GitHubStandIn, Refusal
from tests.support.repos import git

EVERY = ["github", "gitlab", pytest.param("gitea", marks=pytest.mark.services)]


def opened(url, stop=None):
    return open_forge(Source.parse(url), job_from([home_config()]), stop or StopSignal())


@pytest.mark.parametrize(
    ("variables", "remote", "token"),
    [
        ("GITHUB_TOKEN=t", "git@github.com:a/b.git", "t"),
        ("GITHUB_TOKEN=t", "https://GitHub.com:443/a/b", "t"),
        ("GITHUB_TOKEN=t", "https://github.com.example.org/a/b", None),
        ("GITHUB_TOKEN=t", "https://github.com:8443/a/b", None),
        ("GITHUB_TOKEN=t", "https://github.com/a/../b", None),
        ("GITHUB_TOKEN=t", "https://gitlab.com/a/b", None),
        ("GITHUB_TOKEN=t GITHUB_SERVER_URL=https://ghe.test", "https://github.com/a/b", None),
        ("GITHUB_TOKEN=t GITHUB_SERVER_URL=https://ghe.test", "https://ghe.test/a/b", "t"),
        ("GH_TOKEN=t GH_ENTERPRISE_TOKEN=e GH_HOST=ghe.test", "https://ghe.test/a/b", "e"),
        ("GH_TOKEN=t GH_ENTERPRISE_TOKEN=e GH_HOST=github.com", "https://github.com/a/b", "t"),
        ("GITLAB_TOKEN=t", "ssh://git@gitlab.com:2222/a/b/c.git", "t"),
        ("GITLAB_TOKEN=t CI_SERVER_URL=https://lab.test", "https://gitlab.com/a/b", None),
        ("GITEA_TOKEN=t", "https://tea.test/a/b", None),
        ("GITEA_TOKEN=t GITEA_URL=https://tea.test/git/", "https://tea.test/git/a/b", "t"),
        ("FORGEJO_TOKEN=t", "https://codeberg.org/a/b", None),
    ],
)
def test_a_token_belongs_to_one_server(variables, remote, token, monkeypatch):
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    server, _ = find_server(remote, []) or (None, None)
    assert (server.fetch_token() if server and server.has_token else None) == token


def test_githubs_api_is_found_for_each_kind_of_host():
    assert GitHub.api_root("https://github.com") == "https://api.github.com"
    assert GitHub.api_root("https://acme.ghe.com") == "https://api.acme.ghe.com"
    assert GitHub.api_root("https://git.example.com") == "https://git.example.com/api/v3"


@pytest.mark.parametrize("command", ["printf 'mar%s\\nmore' ker", "printf 'mar%s' ker; exit 3"])
def test_a_failing_token_command_shows_nothing_that_it_printed(command):
    with pytest.raises(BadInput, match="tokenCommand") as refusal:
        Server("https://tea.test", "gitea", command=command).fetch_token()
    assert "marker" not in str(refusal.value)


def test_a_redirect_to_another_server_does_not_take_the_token_along(forge, url, tmp_path):
    def moved(method, path):
        raise Refusal(301, "Moved", {"Location": other.url + path})

    with GitHubStandIn(forge.folder) as other:
        forge.before = moved
        with pytest.raises(NightloomError, match="401"), opened(url):
            pass
    assert other.requests and other.token == forge.token


@pytest.mark.parametrize("forge", EVERY, indirect=True)
def test_opening_twice_gives_one_pull_request_that_can_be_found_and_edited(
    forge, url, person_pushes
):
    head = person_pushes("work/a", {"a": "a"})
    with opened(url) as api:
        first, again = (api.open(Proposal("work/a", "main", "A", "Old", False)) for _ in "12")
        api.describe(first.number, "New")
        api.comment(first.number, "<!--", "<!-- one")
        api.edit_comment(first.number, api.own_comment(first.number, "<!--").id, "<!-- two")
        assert first == again == api.latest_from("work/a", ["main"]) and first.head == head
        assert api.latest_from("work", ["main"]) is api.read_file("main", "a") is None
    assert [pull.body for pull in forge.listed(url)] == ["New"]
    assert forge.comments(url, 1) == ["<!-- two"]


@pytest.mark.parametrize("forge", EVERY, indirect=True)
def test_the_doctor_really_tries_the_token(forge, monkeypatch):
    server = known_servers(job_from([home_config()]).forges)[0]
    assert "accepts the token" in try_server(server)
    monkeypatch.setenv("PUSHER", "Wrong4Token99")
    with pytest.raises(NightloomError, match="valid token"):
        try_server(server)


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
def test_gitlab_gets_a_limited_time_to_notice_a_pushed_branch(forge, url, person_pushes):
    stop, waits = StopSignal(), []
    with opened(url, stop) as api:
        stop.sleep = waits.append
        with pytest.raises(NightloomError, match="does not exist"):
            api.open(Proposal("a", "main", "A", "", True))
        assert 60 <= sum(waits) <= 120
        stop.sleep = lambda _: person_pushes("a", {"a": "a"})
        assert api.open(Proposal("a", "main", "A", "", True)).number == len(forge.pulls) == 1


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
def test_a_comment_is_found_behind_a_page_of_notes_that_the_token_may_not_see(
    forge, url, person_pushes
):
    person_pushes("a", {"a": "a"})
    number = forge.propose(url, "a")
    forge.pulls[0].comments += [HIDDEN] * PAGE_SIZE
    with opened(url) as api:
        api.comment(number, "<!--", "<!-- ours")
        assert api.own_comment(number, "<!--").body == "<!-- ours"


@pytest.mark.services
@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_giteas_list_is_read_far_only_for_a_branch_that_has_had_a_pull_request(
    forge, url, repo, person_pushes, monkeypatch
):
    monkeypatch.setattr("nightloom.forge.gitea.PAGE_SIZE", 1)
    for branch in ("release/1", "job/a", "other"):
        person_pushes(branch, {"file": branch})
    with opened(url) as api:
        for branch in ("job/a", "job/a", "other"):
            forge.settle(
                url, api.open(Proposal(branch, "release/1", "A", "", True)).number, "closed"
            )
        assert api.latest_from("job/a", ["main"]).number == 2
        git(repo, "push", "-q", forge.pushable(url), ":job/a")
        assert api.latest_from("job/a", ["main", "release/1"]).number == 2

        api.api._client.event_hooks["request"].append((sent := []).append)
        assert api.latest_from("job/new", ["release/1"]) is None
        assert sum("page" in request.url.params for request in sent) == 1


def test_a_file_that_github_sends_without_its_content_is_not_taken_for_empty(
    forge, url, person_pushes
):
    person_pushes("main", {"large.yml": "#" * 1_100_000, "empty.yml": ""})
    with opened(url) as api:
        assert api.read_file("main", "empty.yml") == b""
        with pytest.raises(BadInput, match="too large"):
            api.read_file("main", "large.yml")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"errors": [{"field": "head", "code": "invalid"}]}, "head invalid"),
        ({"errors": ["The message is too long"]}, "The message is too long"),
        ({"error": "insufficient_scope", "error_description": "Needs more"}, "Needs more"),
    ],
)
def test_a_refusal_gives_the_forges_reason_in_any_of_its_forms(forge, url, answer, words):
    def refuse(method, path):
        raise Refusal(422, None, **answer)

    forge.before = refuse
    with pytest.raises(NightloomError, match=words), opened(url):
        pass


def test_where_there_are_no_drafts_the_title_says_it(forge, url, person_pushes):
    forge.has_drafts = False
    person_pushes("a", {"a": "a"})
    with opened(url) as api:
        api.open(Proposal("a", "main", "A", "", True))
    assert forge.pulls[0].title == "Draft: A"


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (403, "You have exceeded a secondary rate limit.", {}, 60),
        (403, "No", {"x-ratelimit-remaining": 0, "x-ratelimit-reset": "+900"}, 900),
        (429, "Retry later", {"Retry-After": 7}, 7),
    ],
)
def test_a_rate_limit_is_waited_out_for_as_long_as_the_forge_says(
    forge, url, status, message, headers, seconds, monkeypatch
):
    monkeypatch.setattr("nightloom.forge.api._throttled_until", {})
    headers = {k: int(time.time()) + 900 if v == "+900" else v for k, v in headers.items()}

    def limit(method, path):
        forge.before = forge.after
        raise Refusal(status, message, headers)

    forge.before, stop, waits = limit, StopSignal(), []
    stop.sleep = waits.append
    with opened(url, stop):
        assert waits == [pytest.approx(seconds, abs=3)]


def test_of_many_workers_only_so_many_get_a_turn_in_an_hour(store):
    def wait(seconds):
        raise Cancelled(round(seconds / 3600))

    with ThreadPoolExecutor(12) as workers:
        turns = [workers.submit(take_slot, store, "job", 5, wait) for _ in range(12)]
    assert sorted(str(turn.exception()) for turn in turns) == ["1"] * 7 + ["None"] * 5
    assert take_slot(store, "another", 5, wait) is False
