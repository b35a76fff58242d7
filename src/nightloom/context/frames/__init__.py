"""Text drawn into dense images, which a vision model reads for fewer tokens than the text."""

from nightloom.context.frames.drawing import draw
from nightloom.context.frames.notation import READING_GUIDE, undrawable_share
from nightloom.context.frames.pages import Page, Shape, paginate
from nightloom.context.frames.vision import image_tokens, shape_for

__all__ = [
    "READING_GUIDE",
    "Page",
    "Shape",
    "draw",
    "image_tokens",
    "paginate",
    "shape_for",
    "undrawable_share",
]
