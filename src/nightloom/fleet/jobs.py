"""Jobs in the store, so that a flow's parameters need only name one."""

import gzip
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from nightloom.agent.preflight import require_no_secret, secrets_for
from nightloom.config.document import Document
from nightloom.config.files import read_attachment
from nightloom.config.job import Job
from nightloom.config.loading import job_from, storable_settings
from nightloom.errors import BadInput, StoreError
from nightloom.fleet.keys import job_folder
from nightloom.fleet.record import StoredJob, read_records
from nightloom.fleet.repositories import repositories_of, require_valid_overrides
from nightloom.records import Json
from nightloom.store import Store


def frozen_settings(job: Job) -> Json:
    """The job as the store holds it: its repositories listed, and no secrets."""
    repos = repositories_of(job)
    require_valid_overrides(job, repos)
    secrets = secrets_for(job)
    settings = storable_settings(job) | {"repos": repos}
    require_no_secret(settings, secrets)
    return settings | {"task": [secrets.mask(prompt) for prompt in job.task]}


def store_job(store: Store, folder: str, job: Job) -> StoredJob:
    settings, keys = frozen_settings(job), []
    secrets = secrets_for(job)
    for number, path in enumerate(map(Path, job.attach)):
        keys.append(f"{folder}/attached/{number}/{path.name}.gz")
        store.write(keys[-1], gzip.compress(secrets.mask(read_attachment(path)).encode(), 3))
    return StoredJob(settings=settings, attachments=tuple(keys))


@contextmanager
def opened_job(store: Store, stored: StoredJob, *local_settings: Document) -> Iterator[Job]:
    """The job, with its attachments as files. `local_settings` supply its secrets."""
    with tempfile.TemporaryDirectory(prefix="nightloom-") as folder:
        paths = [
            _fetch(store, key, Path(folder, str(number)))
            for number, key in enumerate(stored.attachments)
        ]
        settings = stored.settings | {"attach": paths}
        yield job_from([*local_settings, Document("the stored job", settings)])


def save_deployed_job(store: Store, name: str, job: Job) -> None:
    stored = store_job(store, job_folder(name), job)
    store.write(f"{job_folder(name)}/job.json", stored.model_dump_json().encode())


def deployed_job(store: Store, name: str) -> StoredJob:
    [stored] = read_records(store, StoredJob, [f"{job_folder(name)}/job.json"])
    if stored is None:
        raise BadInput(
            f"There is no job {name} in {store.location}: deploy it with a NIGHTLOOM_STORE "
            "that the workers can reach."
        )
    return stored


def _fetch(store: Store, key: str, folder: Path) -> str:
    if (data := store.read(key)) is None:
        raise StoreError(f"{store.location}/{key} is missing: restore it from a backup.")
    folder.mkdir()
    path = folder / PurePosixPath(key).stem
    path.write_bytes(gzip.decompress(data))
    return str(path)
