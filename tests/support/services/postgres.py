"""PostgreSQL with pgvector."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

from tests.support.services.processes import HOST, new_site
from tests.support.services.programs import program

USER = "tester"


@dataclass(frozen=True)
class Postgres:
    port: int

    def url(self, database="postgres"):
        return f"postgresql://{USER}@{HOST}:{self.port}/{database}"

    def query(self, sql, url=None):
        """The rows, one on each line, with `|` between columns."""
        command = [program("psql"), "-XAtq", "-c", sql, url or self.url()]
        return subprocess.check_output(command, text=True).strip()

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid4().hex}"
        self.query(f"create database {name}")
        return self.url(name)

    def is_ready(self):
        return subprocess.call([program("pg_isready"), "-q", "-d", self.url()]) == 0


@contextmanager
def running_postgres():
    with new_site(refuses_root=True) as site:
        site.run(program("initdb"), "data", "-U", USER, "-A", "trust", "-E", "UTF8", "--no-sync")
        address = ["-h", HOST, "-p", str(site.port), "-k", ""]
        postgres = Postgres(site.port)
        with site.serving([program("postgres"), "-D", "data", "-F", *address], postgres.is_ready):
            yield postgres
