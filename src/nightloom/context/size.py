"""How large a request is: the provider's last figure, plus what is new since."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

from nightloom.context.conversation import Anchor, Conversation
from nightloom.context.frames import image_tokens
from nightloom.context.items import Item, text_in
from nightloom.providers.messages import Preamble, UserMessage
from nightloom.providers.model import Model

# Other vendors' tokenizers make about this many tokens of one of ours.
UNCALIBRATED_SCALE = 1.2
LEAST_CREDIBLE_SCALE = 0.5
LARGEST_SCALE = 3.0
# Dense text such as base64 has up to this many times the tokens that its length suggests.
WORST_ROUGH_ERROR = 3


@dataclass(frozen=True)
class Meter:
    """Turns local counts into the tokens that one model's provider would bill."""

    model: Model
    is_rough: bool
    scale: float = 1.0

    def tokens(self, items: Sequence[Item]) -> int:
        return ceil(self.scale * self.text_tokens(items)) + self.image_tokens(items)

    def text_tokens(self, items: Iterable[Item]) -> int:
        if self.is_rough:
            return sum([item.rough_tokens for item in items])
        return sum([item.counted_tokens for item in items])

    def image_tokens(self, items: Iterable[Item]) -> int:
        if not self.model.vision:
            return 0
        images = (image for item in items if item.images for image in item.images)
        return sum(image_tokens(self.model, image.width, image.height) for image in images)


@dataclass(frozen=True)
class Size:
    meter: Meter
    tokens: int
    unseen: int
    """The part of `tokens` that is text which the provider has never counted."""

    @property
    def at_most(self) -> int:
        return self.tokens + (self.unseen * (WORST_ROUGH_ERROR - 1) if self.meter.is_rough else 0)


def measure(conversation: Conversation, preamble: Preamble, model: Model, limit: int) -> Size:
    """Count with the vocabulary, which is slow to load, only when `limit` could be in reach."""
    rough = size_of(conversation, preamble, model, is_rough=True)
    if rough.at_most <= limit:
        return rough
    return size_of(conversation, preamble, model, is_rough=False)


def size_of(conversation: Conversation, preamble: Preamble, model: Model, is_rough: bool) -> Size:
    overhead, items, anchor = preamble_item(preamble), conversation.items, conversation.anchor
    scale = anchor and _scale_shown_by(anchor, overhead, Meter(model, is_rough))
    meter = Meter(model, is_rough, scale or UNCALIBRATED_SCALE)
    if not (anchor and scale and anchor.model == model.name):
        tokens = meter.tokens([overhead, *items])
        return Size(meter, tokens, unseen=tokens)
    if anchor.items is items:
        new = meter.tokens(items[anchor.length :])
        return Size(meter, anchor.tokens + new, unseen=new)
    seen = set(anchor.items[: anchor.length])
    new = meter.tokens([overhead, *(item for item in items if item not in seen)])
    return Size(meter, meter.tokens([overhead, *items]), unseen=new)


def _scale_shown_by(anchor: Anchor, overhead: Item, plain: Meter) -> float | None:
    """None for a figure so low that the server must have cut the prompt without saying so."""
    sent = [overhead, *anchor.items[: anchor.length]]
    scale = (anchor.tokens - plain.image_tokens(sent)) / plain.text_tokens(sent)
    return min(max(scale, 1.0), LARGEST_SCALE) if scale > LEAST_CREDIBLE_SCALE else None


@lru_cache(maxsize=256)
def preamble_item(preamble: Preamble) -> Item:
    """The system prompt and tools, to be measured like a message."""
    tools = (json.dumps([tool.name, tool.description, tool.parameters]) for tool in preamble.tools)
    return Item(0, UserMessage((preamble.system, *tools)))


@lru_cache(maxsize=256)
def preamble_digest(preamble: Preamble) -> str:
    text = text_in(preamble_item(preamble).bare)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
