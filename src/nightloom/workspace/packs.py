"""The git objects of checkpoints, as thin packs."""

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence

from nightloom.errors import StoreError
from nightloom.session.entries.base import Checkpoint
from nightloom.workspace.git import GitError, joined
from nightloom.workspace.repository import ABSENT, SUBMODULE, Repository

PutBlob = Callable[[bytes], str]
ReadBlob = Callable[[str], bytes]

_INLINE_BYTES = 6 << 10
_PACK_VERSION_2 = b"PACK\0\0\0\2"
_HEADER_BYTES = 12


class Packer:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._stored: set[str] = set()

    def attach(
        self, checkpoint: Checkpoint, previous: str, extra: Mapping[str, str], put_blob: PutBlob
    ) -> Checkpoint:
        """Give a checkpoint the objects that its tree adds to `previous`, and `extra`."""
        differences = self._repository.differences_with_folders(previous, checkpoint.tree)
        self._stored |= {previous, *(each.old for each in differences)}
        objects = {checkpoint.tree: "", **extra} | {
            each.new: each.path for each in differences if each.new_mode not in (ABSENT, SUBMODULE)
        }
        lines = [
            f"{name} {path}".partition("\n")[0]
            for name, path in objects.items()
            if name not in self._stored
        ]
        if not lines:
            return checkpoint
        # A dash offers a tree's objects as delta bases without packing them.
        listing = joined([f"-{previous}", *lines], "\n")
        pack = self._repository.git.run(
            "pack-objects", "-q", "--stdout", "--threads=1", "--no-reuse-delta", stdin=listing
        )
        if len(pack) <= _INLINE_BYTES:
            place = {"pack": base64.b64encode(pack).decode()}
        else:
            place = {"pack_blob": put_blob(pack)}
        self._stored.update(objects)
        return checkpoint.model_copy(update=place)

    def unpack(self, checkpoints: Sequence[Checkpoint], read_blob: ReadBlob) -> None:
        packs = [
            read_blob(each.pack_blob) if each.pack_blob else base64.b64decode(each.pack or "")
            for each in checkpoints
            if each.pack or each.pack_blob
        ]
        last = checkpoints[-1]
        git = self._repository.git
        try:
            if packs:
                algorithm = "sha1" if len(last.tree) == 40 else "sha256"
                git.run("unpack-objects", "-q", stdin=_join(packs, algorithm))
            git.run("rev-list", "--quiet", "--objects", last.tree)
        except GitError as error:
            raise StoreError(
                f"The session's checkpoints are damaged ({error.reason}): "
                "restore the store from a backup."
            ) from None


def _join(packs: Sequence[bytes], algorithm: str) -> bytes:
    """One pack for one git process. Deltas name their bases by id, so entries can move."""
    digest = hashlib.new(algorithm, usedforsecurity=False)
    count = sum(int.from_bytes(pack[len(_PACK_VERSION_2) : _HEADER_BYTES]) for pack in packs)
    bodies = (memoryview(pack)[_HEADER_BYTES : -digest.digest_size] for pack in packs)
    content = b"".join([_PACK_VERSION_2, count.to_bytes(4), *bodies])
    digest.update(content)
    return content + digest.digest()
