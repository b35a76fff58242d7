"""Gitea, with one user."""

import os
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

import httpx

from tests.support.repos import git
from tests.support.services.processes import HOST, new_site
from tests.support.services.programs import program

USER = "tester"
SETTINGS = """\
RUN_USER = {site.account.pw_name}
WORK_PATH = {site.folder}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {site.port}
ROOT_URL = {site.url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
"""


@dataclass(frozen=True)
class Gitea:
    url: str
    token: str
    user: str = USER

    def api(self, method, path, body=None):
        """The JSON answer to a request below /api/v1, if it has one."""
        headers = {"Authorization": f"token {self.token}"}
        url = f"{self.url}/api/v1{path}"
        response = httpx.request(method, url, json=body, headers=headers, timeout=60)
        response.raise_for_status()
        return response.json() if response.content else None

    def create_repository(self, name=None, *, source=None, private=False):
        """The clone URL of a new repository, holding the branches of the local `source`."""
        body = {"name": name or f"r{uuid4().hex[:12]}", "private": private}
        url = self.api("POST", "/user/repos", body | {"default_branch": "main"})["clone_url"]
        if source:
            git(source, "push", "--all", self.with_token(url))
        return url

    def with_token(self, url):
        return url.replace("://", f"://{self.user}:{self.token}@", 1)


@contextmanager
def running_gitea():
    with new_site(refuses_root=True) as site:
        settings = site.folder / "app.ini"
        settings.write_text(SETTINGS.format(site=site, host=HOST))
        os.chown(settings, site.account.pw_uid, -1)  # Gitea adds its secrets to the file.
        gitea = [program("gitea"), "--config", settings]
        site.run(*gitea, "migrate")
        identity = ["--username", USER, "--email", f"{USER}@example.com", "--random-password"]
        site.run(*gitea, "admin", "user", "create", *identity, "--must-change-password=false")
        grant = ["--username", USER, "--scopes", "all", "--raw"]
        token = site.run(*gitea, "admin", "user", "generate-access-token", *grant)
        with site.serving([*gitea, "web"], lambda: site.answers("/api/healthz")):
            yield Gitea(site.url, token)
