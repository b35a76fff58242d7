"""A request in one shape, whichever API carried it."""

import base64
import hashlib
import io
import itertools
import math
import time
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["system", "user", "assistant"]
Kind = Literal["tool", "text", "image", "reasoning", "call", "result"]

# No public tokenizer counts like this, so a client has to trust the usage that it is told.
BYTES_PER_TOKEN = 3.5
TOKENS_PER_BLOCK = 3


class Rejected(Exception):
    """A request that the real API refuses."""

    def __init__(self, message: str, status: int = 400, code: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code


@dataclass(slots=True)
class Block:
    """One piece of a prompt. `text` is JSON for a tool or a call, and a digest for an image."""

    role: Role
    kind: Kind
    text: str
    name: str = ""
    call_id: str = ""
    signature: str | None = None
    is_error: bool = False
    cache_mark: bool = False
    pixels: tuple[int, int] = (0, 0)
    tokens: int = 0
    prefix: bytes = b""  # A digest of the prompt up to and including this block.


@dataclass
class SeenRequest:
    api: str
    model: str
    body: Json = field(repr=False)
    blocks: list[Block] = field(repr=False)
    is_aside: bool
    arrived: float = field(default_factory=time.time)
    replied: float | None = None  # Stays None if a fault was served.
    conversation: str = ""  # The same for all requests that began with the same prompt.
    step: int = 0  # From 0. Asides are numbered apart, in order of arrival.
    tokens: int = field(init=False)
    images: int = field(init=False)

    def __post_init__(self) -> None:
        digest = hashlib.sha1(usedforsecurity=False)
        for block in self.blocks:
            content = block.text.encode()  # Refuses lone surrogates, as the vendors do.
            block.tokens = block.tokens or count_tokens(content)
            digest.update(f"\0{block.role} {block.kind} {block.name} {block.call_id}\0".encode())
            digest.update(content)
            block.prefix = digest.digest()
        self.tokens = sum(block.tokens for block in self.blocks)
        self.images = sum(block.kind == "image" for block in self.blocks)

    @property
    def system(self) -> str:
        return "\n".join(self.texts("text", "system"))

    @property
    def tools(self) -> list[str]:
        return [block.name for block in self.blocks if block.kind == "tool"]

    @property
    def messages(self) -> list[list[Block]]:
        """The conversation, as runs of blocks from one side."""
        runs = itertools.groupby(self.blocks, lambda block: block.role)
        return [list(blocks) for role, blocks in runs if role != "system"]

    @property
    def text(self) -> str:
        """The system prompt and the conversation, without tool definitions and images."""
        return "\n".join(b.text for b in self.blocks if b.kind not in ("tool", "image"))

    @property
    def last_result(self) -> str:
        return "".join(self.texts("result")[-1:])

    @property
    def last_prompt(self) -> str:
        return "".join(self.texts("text")[-1:])

    def texts(self, kind: Kind, role: Role = "user") -> list[str]:
        return [block.text for block in self.blocks if block.kind == kind and block.role == role]


def count_tokens(content: bytes) -> int:
    return math.ceil(len(content) / BYTES_PER_TOKEN) + TOKENS_PER_BLOCK


_pixels_by_digest: dict[str, tuple[int, int]] = {}


def image_block(data: str, patch: int, tokens_per_patch: float = 1) -> Block:
    """A base64 image, priced by the squares of `patch` pixels that cover it."""
    digest = hashlib.sha1(data.encode(), usedforsecurity=False).hexdigest()
    if digest not in _pixels_by_digest:
        from PIL import Image

        try:
            _pixels_by_digest[digest] = Image.open(io.BytesIO(base64.b64decode(data))).size
        except OSError:
            raise Rejected("Could not process image") from None
    width, height = pixels = _pixels_by_digest[digest]
    tokens = math.ceil(math.ceil(width / patch) * math.ceil(height / patch) * tokens_per_patch)
    return Block("user", "image", digest, pixels=pixels, tokens=tokens)
