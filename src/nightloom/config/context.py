"""Settings for keeping the context small."""

from typing import Literal

from pydantic import PositiveInt

from nightloom.config.section import Section

Strategy = Literal["snapcompact", "context-full", "handoff", "off"]


class ContextPromotion(Section):
    enabled: bool = True
    """Move to a model's `contextPromotionTarget` before compacting."""


class CompactionSettings(Section):
    strategy: Strategy = "snapcompact"
    """How old history is replaced when the window fills."""
    keep_recent_tokens: PositiveInt = 20_000
    """Recent history that a compaction leaves as it is."""


class FoldSettings(Section):
    enabled: bool = True
    """Replace old tool output with one-line stubs, when that lowers the bill."""
    keep_turns: PositiveInt = 10
    """Recent turns whose output is never folded for cost."""
