import pytest

from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.errors import BadInput
from nightloom.fleet.jobs import frozen_settings
from nightloom.fleet.repositories import job_for, narrowed, overrides_for, repositories_of

WEB = "https://git.example.com/acme/web"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_list_is_read_as_people_save_it(tmp_path, repos, encoding, newline):
    [local] = repos("café#1")
    lines = ["# ours", "", f"  {WEB}  # the shop", "repos/café#1", f"{WEB}.git/", local + "/"]
    lines += ["git@git.example.com:acme/web.git", "\t", "missing"]
    (listed := tmp_path / "repos.txt").write_bytes(newline.join(lines).encode(encoding))
    assert repositories_of(Job(repos=str(listed))) == [WEB, local, str(tmp_path / "missing")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"# none yet\n", "lists no repositories"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is not text"),
        (b"".join(b"r%d\n" % number for number in range(2001)), "limit is 2,000"),
    ],
    ids=["empty", "binary", "long"],
)
def test_a_list_that_is_none_is_refused(tmp_path, content, words):
    (listed := tmp_path / "repos.txt").write_bytes(content)
    with pytest.raises(BadInput, match=words):
        repositories_of(Job(repos=str(listed)))


def test_no_login_is_stored_even_from_a_broken_url():
    logins = [WEB.replace("://", f"://me:{word}@") for word in ("marker-one", "marker/two")]
    settings = frozen_settings(Job(task="Go.", repos=(*logins, f"{WEB}?token=marker-three")))
    assert settings["repos"][0] == WEB and "marker" not in str(settings)


@pytest.mark.parametrize("pattern", ["web", "acme/web", "ACME/*", "../web", f"{WEB}.git", "w?b"])
def test_an_override_matches_whole_names_at_the_end(pattern):
    job = Job(overrides={pattern: {}})
    assert overrides_for(job, WEB) == overrides_for(job, f"{WEB}.git") == [pattern]
    assert overrides_for(job, "https://git.example.com/notacme/cobweb") == []


def test_overrides_merge_in_order():
    overrides = {"acme/*": {"limits": {"usd": 2, "turns": 7}}, "web": {"limits": {"usd": 3}}}
    own = job_for(Job(limits={"minutes": 5}, overrides=overrides), WEB)
    assert (own.limits.usd, own.limits.turns, own.limits.minutes) == (3, 7, 5)
    assert (own.repos, own.overrides) == ((WEB,), {})


def test_picking_some_repositories_leaves_the_overrides_of_others_unused():
    file = Document("job", {"repos": [WEB, f"{WEB}2"], "overrides": {"web": {}, "web2": {}}})
    assert list(narrowed([file, Document("flags", {"repos": [WEB]})]).overrides) == ["web"]
