"""Strict stand-ins for GitHub and GitLab on loopback, serving real git repositories.

They follow the two REST APIs' documentation, and refuse any request that is not in it.
"""

import base64
import json
import os
import re
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.repos import git

BOT, PERSON = 1, 2
PAGE_SIZE = 2
HIDDEN = {"id": 0}
"""A note that the token may not see. GitLab drops those after it has cut the page."""


class Refusal(Exception):
    def __init__(self, status, message, headers=None, **more):
        self.answer = status, {"message": message, **more}, headers or {}


@dataclass
class Pull:
    repo: str
    number: int
    branch: str
    base: str
    title: str
    body: str
    draft: bool = False
    state: str = "open"
    is_fork: bool = False
    head: str = ""
    comments: list = field(default_factory=list)


class StandIn:
    """`before` and `after` see each API request, and may raise a `Refusal`."""

    def __init__(self, folder):
        self.folder, self.token = folder, "Zq81marker7ForgeToken44xY"
        self.pulls, self.requests, self.read_only, self.pushes = [], [], set(), 0
        self.before = self.after = lambda method, path: None
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def create_repository(self, source, name="billing"):
        git(source, "clone", "-q", "--bare", source, self._bare(f"{self.owner}/{name}"))
        return f"{self.url}/{self.owner}/{name}.git"

    def pushable(self, url):
        return self._bare(self._name(url))

    def propose(self, url, branch, is_fork=False):
        return self._add(self._name(url), branch, "main", "Mine", "", is_fork=is_fork).number

    def settle(self, url, number, state):
        pull = self._pull(self._name(url), number)
        self._head(pull)
        pull.state = state

    def listed(self, url):
        return [pull for pull in self.pulls if pull.repo == self._name(url)]

    def comments(self, url, number):
        return [comment["body"] for comment in self._pull(self._name(url), number).comments]

    def answer(self, method, path, query, body, headers):
        self.requests.append((method, path))
        if headers["Authorization"] != f"Bearer {self.token}":
            raise Refusal(401, "Bad credentials")
        self.before(method, path)
        for route, (handle, known) in self.routes().items():
            if match := re.fullmatch(route, f"{method} {path.removeprefix(self.root)}"):
                given = {**query, **body}
                page = int(given.pop("page", 1))
                if unknown := given.keys() - {"per_page", *known.split()}:
                    raise Refusal(400, f"Not in the documentation: {unknown}")
                given.pop("per_page", None)
                with self._lock:
                    found = handle(*map(unquote, match.groups()), **given)
                self.after(method, path)
                if not isinstance(found, list):
                    return 201 if method == "POST" else 200, found, {}
                link = {"Link": f'<{self.url}/next>; rel="next"'}
                more = link if len(found) > page * PAGE_SIZE else {}
                items = found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
                return 200, [item for item in items if item is not HIDDEN], more
        raise Refusal(404, "Not Found")

    def _name(self, url):
        return urlsplit(url).path.strip("/").removesuffix(".git")

    def _bare(self, repo):
        return self.folder / f"{repo}.git"

    def _git(self, repo, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self._existing(repo), capture_output=True)
        return None if done.returncode else done.stdout

    def _existing(self, repo):
        if not self._bare(repo).is_dir():
            raise Refusal(404, "Not Found")
        return self._bare(repo)

    def _commit(self, repo, name):
        found = self._git(repo, "rev-parse", "-q", "--verify", f"{name}^{{commit}}")
        return found and found.decode().strip()

    def _content(self, repo, path, ref):
        if (data := self._git(repo, "cat-file", "blob", f"{ref}:{path}")) is None:
            raise Refusal(404, "Not Found")
        return base64.encodebytes(data).decode()

    def _head(self, pull):
        if pull.state == "open":
            pull.head = self._commit(pull.repo, pull.branch) or pull.head
        return pull.head

    def _newest(self, repo):
        return [pull for pull in reversed(self.pulls) if pull.repo == repo]

    def _is_open(self, repo, branch):
        return any(p.branch == branch and p.state == "open" for p in self._newest(repo))

    def _add(self, repo, *fields, **more):
        self.pulls.append(Pull(repo, len(self._newest(repo)) + 1, *fields, **more))
        return self.pulls[-1]

    def _pull(self, repo, number):
        for pull in self._newest(repo):
            if pull.number == int(number):
                return pull
        raise Refusal(404, "Not Found")

    def _comment(self, repo, number, body, author=BOT):
        who = {"id": author, "type": "Bot" if author == BOT else "User"}
        count = sum(len(pull.comments) for pull in self.pulls)
        comment = {"id": 100 + count, "body": body, self.author_key: who}
        self._pull(repo, number).comments.append(comment)
        return comment

    def _edit(self, pulls, comment, body):
        [found] = [c for pull in pulls for c in pull.comments if c["id"] == int(comment)]
        found["body"] = body
        return found


class GitHubStandIn(StandIn):
    """With the token of a workflow, which may not ask who it is."""

    kind, root, owner, author_key, has_drafts = "github", "/api/v3", "acme", "user", True

    def routes(self):
        repo = r"/repos/([^/]+/[^/]+)"
        return {
            "GET /user": (self._user, ""),
            "GET /installation/repositories": (lambda: {"total_count": 1}, ""),
            f"GET {repo}": (self._repository, ""),
            f"GET {repo}/pulls": (self._list, "state head"),
            f"POST {repo}/pulls": (self._create, "head base title body draft"),
            rf"GET {repo}/pulls/(\d+)": (lambda r, n: self._shown(self._pull(r, n)), ""),
            rf"PATCH {repo}/pulls/(\d+)": (self._update, "body"),
            rf"GET {repo}/issues/(\d+)/comments": (lambda r, n: self._pull(r, n).comments, ""),
            rf"POST {repo}/issues/(\d+)/comments": (self._comment, "body"),
            rf"PATCH {repo}/issues/comments/(\d+)": (
                lambda r, comment, body: self._edit(self._newest(r), comment, body),
                "body",
            ),
            f"GET {repo}/commits/(.+)": (self._get_commit, ""),
            f"GET {repo}/contents/(.+)": (self._file, "ref"),
        }

    def _file(self, repo, path, ref):
        size = len(base64.b64decode(content := self._content(repo, path, ref)))
        return {"type": "file", "size": size, "content": content if size <= 2**20 else ""}

    def _user(self):
        raise Refusal(403, "Resource not accessible by integration")

    def _repository(self, repo):
        self._existing(repo)
        return {"id": 7, "full_name": repo, "default_branch": "main", "owner": {"login": "acme"}}

    def _get_commit(self, repo, name):
        if not (commit := self._commit(repo, name)):
            raise Refusal(422, f"No commit found for SHA: {name}")
        return {"sha": commit}

    def _list(self, repo, state="open", head=None):
        shown = (self._shown(p) for p in self._newest(repo) if state in ("all", p.state))
        return [pull for pull in shown if head in (None, pull["head"]["label"])]

    def _create(self, repo, head, base, title, body, draft):
        problems = {
            "A pull request already exists": self._is_open(repo, head),
            "Draft pull requests are not supported in this repository.": draft
            and not self.has_drafts,
            "Invalid head or base": not (self._commit(repo, head) and self._commit(repo, base)),
            "Too long": len(title) > 256 or len(body) > 65_536,
        }
        if errors := [{"message": problem} for problem, found in problems.items() if found]:
            raise Refusal(422, "Validation Failed", errors=errors)
        return self._shown(self._add(repo, head, base, title, body, draft))

    def _update(self, repo, number, body):
        self._pull(repo, number).body = body
        return self._shown(self._pull(repo, number))

    def _shown(self, pull):
        owner, repository = ("stranger", None) if pull.is_fork else (self.owner, {"id": 7})
        head = {"ref": pull.branch, "sha": self._head(pull), "repo": repository}
        return {
            "number": pull.number,
            "html_url": f"{self.url}/{pull.repo}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2026-01-01T00:00:00Z" if pull.state == "merged" else None,
            "head": head | {"label": f"{owner}:{pull.branch}"},
            "base": {"ref": pull.base},
        }


class GitLabStandIn(StandIn):
    kind, root, owner, author_key = "gitlab", "/api/v4", "acme/money", "author"

    def routes(self):
        project, one = r"/projects/([^/]+)", r"/projects/([^/]+)/merge_requests/(\d+)"
        creating = "source_branch target_branch title description remove_source_branch"
        routes = {
            f"GET {project}": (self._project, ""),
            f"GET {project}/merge_requests": (self._list, "state source_branch"),
            f"POST {project}/merge_requests": (self._create, creating),
            f"GET {one}": (lambda r, n: self._shown(self._pull(r, n)), ""),
            f"PUT {one}": (self._update, "description"),
            f"GET {one}/notes": (self._notes, "sort"),
            f"POST {one}/notes": (self._comment, "body"),
            rf"PUT {one}/notes/(\d+)": (
                lambda r, n, note, body: self._edit([self._pull(r, n)], note, body),
                "body",
            ),
            f"GET {project}/repository/commits/([^/]+)": (self._get_commit, ""),
            f"GET {project}/repository/files/([^/]+)": (
                lambda r, path, ref: {"content": self._content(r, path, ref)},
                "ref",
            ),
        }
        by_id = {route: (self._by_id(handle), known) for route, (handle, known) in routes.items()}
        return by_id | {"GET /user": (lambda: {"id": BOT, "username": "bot"}, "")}

    def _by_id(self, handle):
        def by_path(project, *rest, **given):
            number = int(project) if project.isdigit() else 0
            path = number.to_bytes(80).lstrip(b"\0").decode() or project
            return handle(path, *rest, **given)

        return by_path

    def _project(self, repo):
        self._existing(repo)
        number = int.from_bytes(repo.encode())
        return {"id": number, "path_with_namespace": repo, "default_branch": "main"}

    def _get_commit(self, repo, name):
        if not (commit := self._commit(repo, name)):
            raise Refusal(404, "404 Commit Not Found")
        return {"id": commit}

    def _list(self, repo, state="all", source_branch=None):
        shown = (self._shown(p) for p in self._newest(repo) if source_branch in (None, p.branch))
        return [pull for pull in shown if state in ("all", pull["state"])]

    def _create(self, repo, source_branch, target_branch, title, description, **_):
        if not self._commit(repo, source_branch):
            raise Refusal(400, {"source_branch": ["does not exist"]})
        if self._is_open(repo, source_branch):
            raise Refusal(409, ["Another open merge request already exists for this source branch"])
        draft = title.startswith("Draft:")
        return self._shown(self._add(repo, source_branch, target_branch, title, description, draft))

    def _update(self, repo, number, description):
        self._pull(repo, number).body = description
        return self._shown(self._pull(repo, number))

    def _notes(self, repo, number, sort="desc"):
        return self._pull(repo, number).comments[:: 1 if sort == "asc" else -1]

    def _shown(self, pull):
        return {
            "iid": pull.number,
            "web_url": f"{self.url}/{pull.repo}/-/merge_requests/{pull.number}",
            "state": "opened" if pull.state == "open" else pull.state,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "sha": self._head(pull),
            "source_project_id": 8 if pull.is_fork else 7,
            "target_project_id": 7,
        }


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        forge, url = self.server.forge, urlsplit(self.path)
        data = self.rfile.read(int(self.headers["Content-Length"] or 0))
        try:
            if not url.path.startswith(f"{forge.root}/"):
                return self._serve_git(forge, url, data)
            query, body = dict(parse_qsl(url.query)), json.loads(data or "{}")
            status, found, headers = forge.answer(self.command, url.path, query, body, self.headers)
        except Refusal as refusal:
            status, found, headers = refusal.answer
        return self._send(status, headers, json.dumps(found).encode())

    do_GET = do_POST = do_PUT = do_PATCH = handle_any

    def _serve_git(self, forge, url, data):
        """Every repository is private."""
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if login.partition(b":")[2].decode() != forge.token:
            raise Refusal(401, "Log in", {"WWW-Authenticate": 'Basic realm="git"'})
        if "receive-pack" in self.path and any(f"/{n}.git/" in url.path for n in forge.read_only):
            raise Refusal(403, "Write access to repository not granted.")
        forge.pushes += url.path.endswith("/git-receive-pack")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(forge.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=data, env=variables, capture_output=True
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._send(int(headers.pop("Status", "200")[:3]), headers, content)

    def _send(self, status, headers, content):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
