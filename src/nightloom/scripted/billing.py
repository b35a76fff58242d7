"""What requests cost under the vendors' prompt-cache rules. The cache never expires."""

import itertools
from dataclasses import dataclass

from nightloom.scripted.seen import SeenRequest

SMALLEST_CACHED_PREFIX = 1024
BLOCKS_SEARCHED_BEFORE_A_MARK = 20


@dataclass(frozen=True)
class Usage:
    uncached: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def input(self) -> int:
        return self.uncached + self.cache_read + self.cache_write

    @property
    def cost_units(self) -> float:
        """The price, where one uncached input token costs 1."""
        return self.uncached + 0.1 * self.cache_read + 1.25 * self.cache_write + 5 * self.output


class Bill:
    def __init__(self) -> None:
        self.charges: list[Usage] = []
        self._cached: dict[str, set[bytes]] = {}

    def charge(self, request: SeenRequest, output: int) -> Usage:
        cached = self._cached.setdefault(request.model, set())
        blocks = request.blocks
        sizes = list(itertools.accumulate(block.tokens for block in blocks))
        marks, searched = _cache_points(request)
        read = max((sizes[at] for at in searched if blocks[at].prefix in cached), default=0)
        stored = [at for at in marks if sizes[at] >= SMALLEST_CACHED_PREFIX]
        cached.update(blocks[at].prefix for at in stored)
        written = max(sizes[stored[-1]] - read, 0) if stored and request.api == "anthropic" else 0
        usage = Usage(request.tokens - read - written, output, read, written)
        self.charges.append(usage)
        return usage


def _cache_points(request: SeenRequest) -> tuple[list[int], list[int]]:
    """The blocks after which a prefix is stored, and those after which one is looked for."""
    everywhere = list(range(len(request.blocks)))
    if request.api != "anthropic":
        return everywhere, everywhere
    marks = [at for at in everywhere if request.blocks[at].cache_mark]
    reach = BLOCKS_SEARCHED_BEFORE_A_MARK
    return marks, [at for mark in marks for at in range(max(mark - reach, 0), mark + 1)]
