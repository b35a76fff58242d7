"""A job's repositories: lists read in, duplicates dropped, and each one's own settings."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from os.path import isfile
from pathlib import Path

from nightloom.config.document import Document
from nightloom.config.files import read_text
from nightloom.config.job import Job
from nightloom.config.loading import REMOTE_REPOSITORY, job_from, secret_values, settings_of
from nightloom.errors import BadInput
from nightloom.workspace.source import Source

MOST_REPOSITORIES = 2000
OF_THE_WHOLE_RUN = ("name", "repos", "attach", "overrides", "rollout", "schedule")
_COMMENT = re.compile(r"(^|\s)#.*")


def is_fleet(job: Job) -> bool:
    return len(job.repos) > 1 or bool(job.overrides) or any(map(isfile, job.repos))


def listed_repositories(job: Job) -> list[str]:
    """The entries of `repos`, with each file replaced by its lines."""
    listed = dict.fromkeys(repo for entry in job.repos or (".",) for repo in _expanded(entry))
    if len(listed) > MOST_REPOSITORIES:
        raise BadInput(
            f"The job has {len(listed):,} repositories, and the limit is {MOST_REPOSITORIES:,}: "
            "split it into several jobs."
        )
    return list(listed)


def repositories_of(job: Job) -> list[str]:
    """Each repository once, as first spelt. One that is no good stays, to fail alone."""
    found: dict[str, str] = {}
    for identity, location in map(_resolved, listed_repositories(job)):
        found.setdefault(identity, location)
    return list(found.values())


def overrides_for(job: Job, repo: str) -> list[str]:
    """The keys of `overrides` that match the end of the repository's path or URL."""
    return [pattern for pattern in job.overrides if _matches(pattern, repo)]


def job_for(job: Job, repo: str) -> Job:
    """The job of one repository's session."""
    shared = settings_of(job).values | {"repos": [repo]}
    for key in ("overrides", "rollout", "schedule"):
        shared.pop(key, None)
    own = [Document(f"overrides.{key}", job.overrides[key]) for key in overrides_for(job, repo)]
    return job_from([Document("the job", shared), *own])


def narrowed(layers: Sequence[Document]) -> Job:
    """The job. Where a later layer picks other repositories, overrides may go unused."""
    job = job_from(layers)
    if sum("repos" in layer.values for layer in layers) < 2 or not job.overrides:
        return job
    used = {key for repo in repositories_of(job) for key in overrides_for(job, repo)}
    return job.model_copy(
        update={"overrides": {k: v for k, v in job.overrides.items() if k in used}}
    )


def require_valid_overrides(job: Job, repos: list[str]) -> None:
    shared = settings_of(job.model_copy(update={"repos": ()}))
    for pattern, settings in job.overrides.items():
        place = f"overrides.{pattern}"
        if not any(_matches(pattern, repo) for repo in repos):
            raise BadInput(f"`{place}` matches no repository: write the end of a path or URL.")
        own = job_from([shared, Document(place, settings)])
        fixed = [key for key in OF_THE_WHOLE_RUN if key in settings]
        fixed += ["limits.fleetUsd"] * (own.limits.fleet_usd != job.limits.fleet_usd)
        if fixed:
            raise BadInput(f"`{place}` sets `{fixed[0]}`, which is the whole run's: move it up.")
        if set(secret_values(own)) - set(secret_values(job)):
            raise BadInput(f"`{place}` holds a secret, which would be stored: use a variable.")


def _expanded(entry: str) -> Iterator[str]:
    if not isfile(entry):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        yield entry
        return
    path = Path(entry).absolute()
    text = read_text(path)
    lines = [line for raw in text.splitlines() if (line := _COMMENT.sub("", raw).strip())]
    if not lines or "\0" in text:
        raise BadInput(f"{path} lists no repositories: write one path or URL on each line.")
    for line in lines:
        is_remote = REMOTE_REPOSITORY.match(line) or line.startswith("~")
        yield line if is_remote else str(path.parent / line)


def _resolved(text: str) -> tuple[str, str]:
    try:
        source = Source.parse(text)
    except BadInput:
        if not REMOTE_REPOSITORY.match(text):
            return text, text if text.startswith("~") else str(Path(text).absolute())
        # Whatever may be a password or a token is left out, and what is left is still no URL.
        return text, "invalid://" + re.split("[?#]", text.rpartition("@")[2].split("://")[-1])[0]
    return source.location if source.is_local else source.identity, source.location


def _matches(pattern: str, repo: str) -> bool:
    def plain(text: str) -> str:
        return text.lower().replace(":", "/").rstrip("/").removesuffix(".git")

    ending = re.sub(r"^(\.{0,2}/)+", "", plain(pattern))
    return fnmatchcase(f"/{plain(repo)}", f"*/{ending}")
