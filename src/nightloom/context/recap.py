"""The messages that stand for compacted history."""

from nightloom.context.frames import READING_GUIDE
from nightloom.context.items import Item
from nightloom.prompting import renderer
from nightloom.providers.messages import UserMessage
from nightloom.session.entries.context import Compaction

FILES_LISTED = 30

render = renderer("nightloom.context")


def recap_items(compaction: Compaction) -> list[Item]:
    """The first item ends with the finished frames, so the next compaction finds them cached."""
    start = render("recap_start", compaction=compaction, reading_guide=READING_GUIDE)
    end = render("recap_end", compaction=compaction, listed=FILES_LISTED)
    finished, growing = compaction.frames[:-1], compaction.frames[-1:]
    return [
        Item(compaction.id, UserMessage((start,)), finished),
        *([Item(compaction.id, UserMessage(()), growing)] if growing else []),
        Item(compaction.id, UserMessage((end,))),
    ]
