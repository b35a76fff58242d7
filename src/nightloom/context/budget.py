"""What a request takes of a model's three limits: tokens, images and bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nightloom.context.conversation import Conversation
from nightloom.context.items import Item
from nightloom.context.request import payload_bytes
from nightloom.context.size import Size, preamble_item
from nightloom.context.window import window_of
from nightloom.providers.messages import Preamble
from nightloom.providers.model import Model
from nightloom.session.log import SessionLog

# Shares of the room that the system prompt, the tools and the user's prompts leave.
KEPT_SHARE = 0.4
FILLED_SHARE = 0.7


@dataclass(frozen=True)
class Load:
    tokens: int = 0
    images: int = 0
    payload: int = 0

    def __add__(self, other: "Load") -> "Load":
        return Load(
            self.tokens + other.tokens, self.images + other.images, self.payload + other.payload
        )

    def excess_over(self, limit: "Load") -> str | None:
        for used, most, unit in (
            (self.tokens, limit.tokens, "tokens"),
            (self.images, limit.images, "images"),
            (self.payload, limit.payload, "bytes"),
        ):
            if used > most:
                return f"{used:,} {unit} where {most:,} fit"
        return None

    def fits(self, limit: "Load") -> bool:
        return self.excess_over(limit) is None


@dataclass(frozen=True)
class Budget:
    """One session's context against one model's limits, as the log stands now."""

    log: SessionLog
    preamble: Preamble
    model: Model
    size: Size
    changed_files: tuple[str, ...] = ()
    """What the workspace knows to have changed, which a compaction lists."""

    @cached_property
    def conversation(self) -> Conversation:
        return self.log.view(Conversation)

    @cached_property
    def limit(self) -> Load:
        window = window_of(self.log, self.model)
        return Load(window.usable, self.model.max_images, window.request_bytes)

    @cached_property
    def current(self) -> Load:
        return self._load(
            [preamble_item(self.preamble), *self.conversation.items], self.size.tokens
        )

    @cached_property
    def fixed(self) -> Load:
        """What no compaction can shrink."""
        return self.request_of([item for item in self.conversation.items if item.is_pinned])

    @property
    def room(self) -> int:
        return self.limit.tokens - self.fixed.tokens

    @property
    def comfortable(self) -> Load:
        """The most that a compaction may leave, if there is to be room to work."""
        tokens = self.fixed.tokens + int(self.room * FILLED_SHARE)
        return Load(tokens, self.limit.images, self.limit.payload)

    def kept(self, keep_recent_tokens: int) -> Load:
        """The most that recent history may take."""
        shares = (self.room, self.limit.images, self.limit.payload - self.fixed.payload)
        tokens, images, payload = (int(whole * KEPT_SHARE) for whole in shares)
        return Load(min(tokens, keep_recent_tokens), images, payload)

    @property
    def cannot_read_frames(self) -> bool:
        compaction = self.conversation.compaction
        return bool(compaction and compaction.frames) and not self.model.vision

    def pressure(self) -> str | None:
        """Why the next request cannot be sent as it is."""
        if self.cannot_read_frames:
            return f"{self.model.name} cannot read the frames in the context"
        excess = self.current.excess_over(self.limit)
        return excess and f"the context of {self.model.name} holds {excess}"

    def request_of(self, items: Sequence[Item]) -> Load:
        return self.load_of([preamble_item(self.preamble), *items])

    def load_of(self, items: Sequence[Item]) -> Load:
        return self._load(items, self.size.meter.tokens(items))

    def _load(self, items: Sequence[Item], tokens: int) -> Load:
        images = sum([len(item.images) for item in items]) if self.model.vision else 0
        return Load(tokens, images, payload_bytes(self.log, items, self.model))
