"""CI logs on their way to a worker. They go through the store, so flow parameters stay small."""

import gzip
import hashlib
import re
import time
from pathlib import Path

from nightloom.config.files import read_attachment
from nightloom.errors import BadInput
from nightloom.secrets import Secrets
from nightloom.store import Store

UPLOADS = "uploads"
KEPT_DAYS = 7
_KEY = re.compile(rf"{UPLOADS}/[0-9a-f]{{32}}/(?P<name>\w[\w.-]{{0,99}})\.gz", re.ASCII)


def upload(store: Store, path: Path) -> str:
    """Masked here, because only this machine knows the secrets that its log may hold."""
    data = Secrets.from_environment().mask(read_attachment(path)).encode()
    name = re.sub(r"^\W|[^\w.-]", "_", path.name[-100:], flags=re.ASCII)
    key = f"{UPLOADS}/{hashlib.sha256(data).hexdigest()[:32]}/{name}.gz"
    cutoff = time.time() - KEPT_DAYS * 86_400
    store.delete([old.key for old in store.scan(UPLOADS) if old.modified < cutoff])
    store.write(key, gzip.compress(data, 3, mtime=0))
    return key


def download(store: Store, key: str, folder: Path) -> Path:
    match = _KEY.fullmatch(key)
    if not match or (data := store.read(key)) is None:
        raise BadInput(
            f"The attached log {key} is not in {store.location}: give the trigger and the "
            "workers the same NIGHTLOOM_STORE."
        )
    path = folder / key.removesuffix(".gz")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.decompress(data))
    return path
