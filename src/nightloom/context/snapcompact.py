"""Compaction without a model: old history becomes frames, with text at both ends."""

from dataclasses import dataclass

from nightloom.context.budget import Load
from nightloom.context.cuts import Cut
from nightloom.context.frames import Page, draw, paginate, shape_for, undrawable_share
from nightloom.context.images import stored_frame
from nightloom.context.recap import recap_items
from nightloom.context.request import base64_length
from nightloom.context.transcript import transcribe
from nightloom.session.entries.context import Compaction
from nightloom.session.log import SessionLog

LONGEST_EDGE_CHARS = 4_000
WINDOW_TOKENS_PER_EDGE_CHAR = 32
MOST_UNDRAWABLE = 0.05


@dataclass(frozen=True)
class Snapshot:
    compaction: Compaction
    """Its frames have their sizes, and get their blobs when the pages are stored."""
    pages: list[Page]

    def stored_in(self, log: SessionLog) -> Compaction:
        frames = (stored_frame(page, log.put_blob(page.text.encode())) for page in self.pages)
        return self.compaction.model_copy(update={"frames": tuple(frames)})


@dataclass(frozen=True)
class Downgrade:
    reason: str


def snapcompact(cut: Cut, reason: str) -> Snapshot | Downgrade:
    """Draw all history since the latest summary, or say why not. No frame is ever dropped."""
    budget, model = cut.budget, cut.budget.model
    if not model.vision:
        return Downgrade(f"{model.name} reads no images")
    edge_chars = min(LONGEST_EDGE_CHARS, budget.limit.tokens // WINDOW_TOKENS_PER_EDGE_CHAR)
    head, middle, tail = _split(transcribe(cut.history), edge_chars)
    if (share := undrawable_share(middle)) > MOST_UNDRAWABLE:
        return Downgrade(f"the font lacks {share:.0%} of the characters")
    shape = shape_for(model)
    pages = paginate(middle, shape)
    compaction = cut.compaction(
        method="snapcompact",
        reason=reason,
        summary=cut.earlier_summary,
        head=head,
        frames=tuple(stored_frame(page, blob="") for page in pages),
        tail=tail,
    )
    text_bytes = sum(item.text_bytes for item in recap_items(compaction))
    load = Load(
        compaction.tokens_after, cut.kept.images + len(pages), cut.kept.payload + text_bytes
    )
    if objection := _objection(cut, load):
        return objection
    load += Load(payload=sum(base64_length(draw(page, shape).data) for page in pages))
    return _objection(cut, load) or Snapshot(compaction, pages)


def _split(text: str, edge_chars: int) -> tuple[str, str, str]:
    """The head does not move as the text grows, so finished frames stay as they are."""
    if len(text) <= 3 * edge_chars:
        return text, "", ""
    start = text.rfind("\n", 0, edge_chars) + 1 or edge_chars
    end = text.find("\n", len(text) - edge_chars) + 1 or len(text)
    return text[:start], text[start:end], text[end:]


def _objection(cut: Cut, projected: Load) -> Downgrade | None:
    budget = cut.budget
    if excess := projected.excess_over(budget.limit):
        return Downgrade(f"frames would make it {excess}")
    if not projected.fits(budget.comfortable):
        return Downgrade(f"frames would make it {projected.tokens:,} tokens, with no room to work")
    if projected.tokens >= budget.request_of(budget.conversation.items).tokens:
        return Downgrade(f"frames would make it {projected.tokens:,} tokens, which is no smaller")
    return None
