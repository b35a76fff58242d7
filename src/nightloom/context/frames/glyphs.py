"""Each character's pixels, from the 8x13 font where it has them and from Unifont otherwise."""

import gzip
from functools import cache
from importlib.resources import files
from io import BytesIO

from PIL import Image, ImageDraw, ImageFont

from nightloom.context.frames.notation import RIGHT_HALF, is_wide
from nightloom.context.frames.pages import CELL_HEIGHT, CELL_WIDTH

SMALL_FONT, WIDE_FONT = ("8x13", 13), ("unifont", 16)
BASELINE = 14
NOT_A_CHARACTER = "\uffff"
# The small font's zero looks like its O, and its full stop like its comma.
OWN_GLYPHS = {
    RIGHT_HALF: b"",
    "0": bytes.fromhex("0000000000 3c42464a526242423c 0000"),
    ".": bytes.fromhex("000000000000000000000000 1818 0000"),
    ",": bytes.fromhex("000000000000000000000000 18180810"),
    "▮": bytes.fromhex("000000 3c3c3c3c3c3c3c3c3c3c3c3c 00"),
}


@cache
def glyph(character: str) -> bytes:
    """One byte for each line of each cell, top to bottom, then left to right."""
    if character in OWN_GLYPHS:
        return OWN_GLYPHS[character]
    cells = 2 if is_wide(character) else 1
    pixels = _render(character, cells, SMALL_FONT)
    if pixels == _render(NOT_A_CHARACTER, cells, SMALL_FONT):
        pixels = _render(character, cells, WIDE_FONT)
    return b"".join(pixels[cell::cells] for cell in range(cells))


def _render(character: str, cells: int, font: tuple[str, int]) -> bytes:
    picture = Image.new("1", (cells * CELL_WIDTH, CELL_HEIGHT))
    middle = (picture.width // 2, BASELINE)
    ImageDraw.Draw(picture).text(middle, character, fill=1, font=_load(*font), anchor="ms")
    return picture.tobytes()


@cache
def _load(name: str, size: int) -> ImageFont.FreeTypeFont:
    # FreeType reads gzip too, but then inflates the file again for every glyph.
    data = gzip.decompress((files(__package__) / "fonts" / f"{name}.pcf.gz").read_bytes())
    return ImageFont.truetype(BytesIO(data), size, layout_engine=ImageFont.Layout.BASIC)
