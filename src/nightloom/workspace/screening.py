"""Keeps secrets and huge files out of the store."""

from collections.abc import Mapping

from nightloom.secrets import Secrets
from nightloom.workspace.git import joined
from nightloom.workspace.repository import Repository

MAX_FILE_MB = 50
MAX_CHECKPOINT_MB = 200


class SizeBudget:
    """What one checkpoint may hold."""

    def __init__(self) -> None:
        self._left = MAX_CHECKPOINT_MB << 20

    def take(self, size: int) -> bool:
        fits = size <= min(MAX_FILE_MB << 20, self._left)
        if fits:
            self._left -= size
        return fits


class SecretScreen:
    def __init__(self, repository: Repository, base: str, secrets: Secrets) -> None:
        self._repository = repository
        self._base = base
        self._secrets = secrets
        self._in_base: dict[str, bool] = {}

    def tainted(self, paths: Mapping[str, str]) -> set[str]:
        """Of blobs and commits, given with their paths, those that add a secret to the base."""
        contents = zip(paths, self._repository.read(list(paths)), strict=True)
        return {name for name, content in contents if self._adds_secret(content, paths[name])}

    def _adds_secret(self, content: bytes | None, path: str) -> bool:
        found = self._find(content) | self._secrets.find(path)
        if found and "\n" not in path:
            found -= self._find(self._repository.read([f"{self._base}:{path}"])[0])
        return not all(map(self.is_in_base, found))

    def _find(self, content: bytes | None) -> set[str]:
        return self._secrets.find(content.decode(errors="replace")) if content else set()

    def is_in_base(self, secret: str) -> bool:
        if secret not in self._in_base:
            longest_line = max(secret.splitlines(), key=len)
            found = self._repository.git.ask(
                "grep", "-lzF", "-f", "-", self._base, stdin=joined([longest_line], "\n")
            )
            names = [name for name in (found or "").split("\0") if name and "\n" not in name]
            contents = self._repository.read(names)
            self._in_base[secret] = any(secret.encode() in (each or b"") for each in contents)
        return self._in_base[secret]
