"""How each family of models takes images: the frame that it leaves unscaled, and the price."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

from nightloom.context.frames.pages import Shape
from nightloom.providers.model import Model

TokensBySize = Callable[[int, int], int]


@dataclass(frozen=True)
class Vision:
    shape: Shape
    tokens: TokensBySize


def _by_patch(edge: int, most: int, factor: float = 1.0) -> TokensBySize:
    """An image of more than `most` patches is scaled down until it has no more."""
    return lambda width, height: ceil(min(ceil(width / edge) * ceil(height / edge), most) * factor)


def _by_openai_tile(base: int, each: int) -> TokensBySize:
    def tokens(width: int, height: int) -> int:
        scale = min(1, 2048 / max(width, height), 768 / min(width, height))
        return base + each * ceil(width * scale / 512) * ceil(height * scale / 512)

    return tokens


def _by_gemini_tile(width: int, height: int) -> int:
    if max(width, height) <= 384:
        return 258
    edge = min(max(min(width, height) / 1.5, 256), 768)
    return 258 * ceil(width / edge) * ceil(height / edge)


MODEST = Shape(1088, 1088)  # Under the 1,568 tokens to which earlier Claude models scale down.
LARGE = Shape(1904, 1904)  # Under 4,784 tokens, and the 2,000 pixels allowed past 20 images.
PATCHED = Shape(1248, 1248)  # Under 1,536 patches.
TILED = Shape(768, 1536)  # The shorter side is scaled down to 768.
GEMINI = Shape(1536, 1536)

# The first pattern found in a model's id wins, so a gateway's `vendor/model` is recognised too.
FAMILIES = {
    r"claude-(opus-4[-.][7-9]\b|[a-z]+-[5-9]\b|fable|mythos)": Vision(LARGE, _by_patch(28, 4784)),
    r"claude": Vision(MODEST, _by_patch(28, 1600)),
    r"gemini-[12]\b": Vision(GEMINI, _by_gemini_tile),
    r"gemini": Vision(GEMINI, lambda width, height: 1120),
    r"gpt-4o-mini": Vision(TILED, _by_openai_tile(2833, 5667)),
    r"gpt-[\d.]+-nano": Vision(PATCHED, _by_patch(32, 1536, 2.46)),
    r"gpt-[\d.]+-mini|\bo4-mini": Vision(PATCHED, _by_patch(32, 1536, 1.72)),
    r"gpt-4|gpt-5(\.1)?(?![.\d])|\bo[13]\b": Vision(TILED, _by_openai_tile(85, 170)),
    r"gpt-\d": Vision(PATCHED, _by_patch(32, 2500, 1.2)),
}
UNKNOWN = Vision(MODEST, _by_patch(28, 4784))


def shape_for(model: Model) -> Shape:
    return _vision_of(model).shape


def image_tokens(model: Model, width: int, height: int) -> int:
    return _vision_of(model).tokens(width, height)


def _vision_of(model: Model) -> Vision:
    name = model.id.lower()
    return next((vision for family, vision in FAMILIES.items() if re.search(family, name)), UNKNOWN)
