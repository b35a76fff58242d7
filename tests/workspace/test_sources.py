import base64
import os
import shutil
import socket
import subprocess
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nightloom.config.job import DiffRules
from nightloom.errors import BadInput, Cancelled
from nightloom.stopping import StopSignal
from nightloom.workspace import credentials
from nightloom.workspace.branch import commit_result, push_branch
from nightloom.workspace.credentials import remembered_secrets
from nightloom.workspace.rules import broken_rules
from nightloom.workspace.source import Source
from tests.support.repos import commit_files, git, make_repo

TOKEN = "marker-token-91c4e7d2b6a85f03"


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch):
    monkeypatch.setattr(credentials, "_logins", {})
    monkeypatch.setattr(credentials, "_secrets", set())
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def repo(bench):
    repo = bench.repo({"a": "1\n", "sub/b": "b\n"})
    git(repo, "tag", "-am", "First", "v1")
    commit_files(repo, {"a": "2\n"})
    return repo


@pytest.fixture
def server(bench, repo):
    """git's own HTTP server, behind a token."""
    git(bench.root, "clone", "-q", "--bare", repo, "web.git")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if TOKEN.encode() not in base64.b64decode(self.headers.get("Authorization", "")[6:]):
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm=x\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            variables = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(bench.root),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": "bot",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            done = subprocess.run(
                ["git", "http-backend"], input=body, env=variables, capture_output=True
            )
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{http.server_port}/web.git"
        http.shutdown()


@pytest.mark.parametrize(
    "url",
    [
        "https://Example.com/Acme/Web.git/",
        "git@example.com:acme/web.git",
        "ssh://git@example.com:2222/acme/web",
        f"https://bot:{TOKEN}@example.com/acme/web",
    ],
)
def test_spellings_of_a_remote_share_an_identity(repo, url):
    git(repo, "remote", "add", "origin", url)
    remote, local = Source.parse(url), Source.parse(str(repo / "sub"))
    assert remote.identity == local.identity == "example.com/acme/web"
    assert (remote.label, local.label, local.location) == ("web", "billing", str(repo))
    assert TOKEN not in f"{remote} {local}"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("missing", "not a folder"),
        ("--upload-pack=x", "not a folder"),
        ("ext::sh -c x", "not a folder"),
        ("plain", "not a git repository"),
        ("empty", "no commits"),
        ("", "blank"),
        ("ssh://-oProxyCommand=x/y", "not valid"),
        (f"https://bot:a/{TOKEN}@example.com/x", "not valid"),
        (f"bot:{TOKEN}@example.com/x", "not valid"),
    ],
)
def test_what_is_no_repository_is_refused_with_the_reason(bench, monkeypatch, text, reason):
    bench.shell(bench.root, "mkdir plain; git init -q empty")
    monkeypatch.chdir(bench.root)
    with pytest.raises(BadInput, match=reason) as refusal:
        Source.parse(text)
    assert TOKEN not in str(refusal.value)


def test_another_users_repository_needs_their_trust(bench, repo, monkeypatch):
    wrapper = bench.folder() / "git"
    other_owner = f'case "$*" in "-C {repo}"*) export GIT_TEST_ASSUME_DIFFERENT_OWNER=1;; esac'
    wrapper.write_text(f'#!/bin/sh\n{other_owner}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    with pytest.raises(BadInput, match="belongs to another user") as refusal:
        Source.parse(str(repo))
    bench.shell(bench.root, str(refusal.value).split("`")[1])
    workspace = bench.clone(repo)
    bench.step(workspace, "echo 3 > a")
    push_branch(workspace, commit_result(workspace, "Fix"), "nightloom/x")
    assert git(repo, "show", "nightloom/x:a") == "3"


def test_a_missing_git_is_named(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(repo))
    with pytest.raises(BadInput, match="install git"):
        Source.parse(str(repo))


def test_the_users_checkout_is_untouched_whatever_the_environment(bench, repo, monkeypatch):
    bench.shell(repo, "echo dirty > a; touch new sub/b")

    def state():
        return {path: (path.stat().st_mtime_ns, path.stat().st_nlink) for path in repo.rglob("*")}

    before = state()
    with monkeypatch.context() as environment:
        environment.setenv("GIT_DIR", str(bench.root / "elsewhere"))
        environment.setenv("GIT_INDEX_FILE", str(repo / ".git/index"))
        workspace = bench.clone(repo)
    bench.step(workspace, "echo 3 > a; git commit -qam Mine; git push origin HEAD:x || true")
    assert (workspace.left_out, workspace.branch) == (("a", "new"), "main")
    assert git(workspace.path, "describe").startswith("v1-2-")
    assert state() == before


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_branch_tag_or_commit_can_be_the_base(bench, repo, scheme):
    first = git(repo, "rev-parse", "HEAD~")
    git(repo, "branch", "old", first)
    for revision, branch in (("old", "old"), ("v1", None), (first[:10], None)):
        workspace = bench.clone(f"{scheme}{repo}", revision)
        assert (workspace.base, workspace.branch) == (first, branch)
    dropped = git(repo, "rev-parse", "HEAD")
    git(repo, "reset", "-q", "--hard", first)
    assert bench.clone(f"{scheme}{repo}", dropped).base == dropped
    for revision in ("nothing", "--upload-pack=touch ran", "main:x"):
        with pytest.raises(BadInput, match="no branch, tag or commit"):
            bench.clone(f"{scheme}{repo}", revision)


ODD_REPOSITORIES = {
    "shallow": "git clone --depth 1 file://$REPO .",
    "bare": "git clone --bare $REPO .",
    "partial": """git -C $REPO config uploadpack.allowFilter true
        git clone --filter=blob:none file://$REPO .""",
    "worktree": 'git -C $REPO worktree add -b linked "$PWD"',
    "detached": "git clone $REPO .; git checkout --detach; git commit --allow-empty -m x",
    "sha256": "git init --object-format=sha256; echo 2 > a; git add a; git commit -m x",
    "submodule": """git clone $REPO .
        git -c protocol.file.allow=always submodule add $REPO lib; git commit -m x""",
    "lfs": "git clone $REPO .; echo 'b filter=lfs' > .gitattributes; git add .; git commit -m x",
}


@pytest.mark.parametrize("kind", ODD_REPOSITORIES)
def test_odd_repositories_work_from_clone_to_branch(bench, repo, kind):
    odd = bench.root / "mon dépôt: 1" / "odd é"
    odd.mkdir(parents=True)
    bench.shell(odd, f"REPO='{repo}'; {ODD_REPOSITORIES[kind]}")
    workspace = bench.clone(odd)
    assert workspace.base == git(odd, "rev-parse", "HEAD")
    assert bench.step(workspace, "echo 3 > a; git commit -qam Mine; git log").head
    resumed = bench.resume(workspace)
    with resumed.clean_copy() as copy:
        assert bench.files(copy) == bench.files(workspace.path)
    push_branch(resumed, commit_result(resumed, "Fix"), "nightloom/x")
    assert git(odd, "diff", "--name-only", "HEAD", "nightloom/x") == "a"


def test_work_inside_a_submodule_is_never_dropped_in_silence(bench, repo):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", bench.repo({"f": "1"}), "lib")
    git(repo, "commit", "-qm", "Submodule")
    workspace = bench.clone(repo)
    bench.shell(workspace.path, "git -c protocol.file.allow=always submodule -q update --init")
    workspace.set_aside_litter()
    assert (
        bench.step(workspace, "touch lib/f; mkdir lib/__pycache__; touch lib/__pycache__/x") is None
    )
    assert broken_rules(workspace, DiffRules(), []) == []
    bench.step(workspace, "echo 2 > lib/f")
    [sentence] = broken_rules(workspace, DiffRules(), [])
    assert sentence.startswith("lib/f is in a submodule")


@pytest.mark.parametrize("login", [f"bot:{TOKEN}", TOKEN])
def test_a_token_in_the_url_is_used_and_left_nowhere(bench, server, login):
    (bench.root / ".gitconfig").write_text("[credential]\nhelper = store\n")
    workspace = bench.clone(f"http://{login}@{server}")
    bench.step(workspace, "echo 3 > a")
    push_branch(workspace, commit_result(workspace, "Fix"), "nightloom/x")
    assert git(bench.root / "web.git", "show", "nightloom/x:a") == "3"
    assert remembered_secrets() == [TOKEN]
    assert bench.shell(bench.root, f"grep -rl {TOKEN} . || true") == ""


@pytest.mark.parametrize("login", ["", "bot:wrong-marker-value@"])
def test_a_failed_login_neither_prompts_nor_leaks(bench, server, login):
    with pytest.raises(BadInput, match="could not be cloned") as refusal:
        bench.clone(f"http://{login}{server}")
    assert "wrong-marker" not in "".join(traceback.format_exception(refusal.value))


def test_the_users_credential_helper_is_asked(bench, server):
    (bench.root / ".gitconfig").write_text("[credential]\nhelper = store\n")
    (bench.root / ".git-credentials").write_text(f"http://bot:{TOKEN}@{server.split('/')[0]}\n")
    assert bench.clone(f"http://{server}").branch == "main"


def test_a_stop_ends_a_clone_from_a_silent_server(bench):
    stop = StopSignal()
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(Cancelled):
        threading.Timer(0.2, stop.stop, [Cancelled("Stopped.")]).start()
        bench.clone(f"http://127.0.0.1:{listener.getsockname()[1]}/x", stop=stop)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo one > AGENTS.md; echo two > CLAUDE.md", ("AGENTS.md", "one")),
        (
            "echo @CLAUDE.md > AGENTS.md; printf 'two\\n@AGENTS.md' > CLAUDE.md",
            ("AGENTS.md", "two"),
        ),
        ("mkdir d; echo @../a > d/x.md; echo @./d/x.md > CLAUDE.md", ("CLAUDE.md", "a")),
        ("ln -s a AGENTS.md", ("AGENTS.md", "a")),
        ("echo private > ../outside; ln -s ../outside AGENTS.md", None),
        ("ln -s AGENTS.md AGENTS.md; echo @../outside > CLAUDE.md", ("CLAUDE.md", "@../outside")),
        ("mkdir AGENTS.md; touch AGENTS.md/x", None),
    ],
)
def test_instructions_come_from_inside_the_base_commit(bench, command, expected):
    repo = make_repo(bench.root / "repo", {"a": "a\n"})
    bench.shell(repo, f"{command}; git add -A; git commit -qm Instructions")
    assert bench.clone(repo).instructions() == expected


def test_submodules_come_from_the_user_s_checkout_as_they_were_committed(bench):
    library, repo = bench.repo({"lib.h": "committed\n"}), bench.repo({"a": "a\n"})
    add = f"git -c protocol.file.allow=always submodule -q add {library}"
    bench.shell(repo, f"{add} lib; {add} unused; git commit -qm Add; git submodule deinit unused")
    (repo / "lib/lib.h").write_text("uncommitted\n")
    workspace = bench.clone(repo)
    assert bench.step(workspace) is None
    assert workspace.left_behind() == {}
    with workspace.clean_copy() as copy:
        assert bench.shell(copy, "cat lib/lib.h; ls -A unused; git status -s") == "committed\n"
        bench.shell(copy, "git submodule update --init lib")
