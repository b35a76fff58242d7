"""A command's output, held within a fixed size however much it prints."""

from nightloom.secrets import Secrets

KEPT_BYTES = 1 << 20
"""At each end."""
MARGIN = 1 << 15
"""Longer than any secret, so one that straddles a cut is still whole when it is masked."""


class BoundedOutput:
    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        room = KEPT_BYTES + MARGIN - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - KEPT_BYTES - MARGIN)
        del self._tail[:excess]
        self._dropped += excess

    def text(self, secrets: Secrets) -> str:
        def masked(data: bytearray) -> str:
            return secrets.mask(data.decode(errors="replace"))

        if not self._dropped:
            return masked(self._head + self._tail)
        notice = f"\n[... about {self._dropped + 2 * MARGIN:,} bytes of output not kept ...]\n"
        return masked(self._head)[:-MARGIN] + notice + masked(self._tail)[MARGIN:]
