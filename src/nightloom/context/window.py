"""How much one request to a model may hold."""

from dataclasses import dataclass

from nightloom.providers.model import Model
from nightloom.session.entries import Entry
from nightloom.session.entries.context import Overflow
from nightloom.session.entries.lifecycle import Steer
from nightloom.session.log import SessionLog

RESERVE_SHARE = 0.15
REPLY_TOKENS = 16_384
# When a provider refuses a request and names no limit, the limit is taken as this share of it.
REFUSED_SHARE = 0.9


@dataclass(frozen=True)
class Window:
    tokens: int
    reserve: int
    """Kept free for the reply."""
    request_bytes: int

    @property
    def usable(self) -> int:
        return self.tokens - self.reserve


class ProvenLimits:
    """A projection: limits that proved smaller than configured, by model."""

    def __init__(self) -> None:
        self.tokens: dict[str, int] = {}
        self.request_bytes: dict[str, int] = {}

    def apply(self, entry: Entry) -> None:
        # The user may have given the server a larger window since.
        if isinstance(entry, Steer) and entry.settings.keys() & {"models", "providers"}:
            self.tokens, self.request_bytes = {}, {}
        if not isinstance(entry, Overflow):
            return
        if entry.request_bytes is None:
            limits, limit = self.tokens, entry.window or int(entry.tokens * REFUSED_SHARE)
        else:
            limits, limit = self.request_bytes, int(entry.request_bytes * REFUSED_SHARE)
        limits[entry.model] = min(limit, limits.get(entry.model, limit))


def window_of(log: SessionLog, model: Model) -> Window:
    proven = log.view(ProvenLimits)
    tokens = min(model.context_window, proven.tokens.get(model.name, model.context_window))
    reserve = max(int(tokens * RESERVE_SHARE), min(model.max_tokens, REPLY_TOKENS, tokens // 4))
    request_bytes = proven.request_bytes.get(model.name, model.max_request_bytes)
    return Window(tokens, reserve, min(request_bytes, model.max_request_bytes))
