"""A page as a black and white PNG."""

import struct
import zlib
from io import BytesIO

from nightloom.context.frames.notation import to_cells
from nightloom.context.frames.pages import CELL_HEIGHT, Page, Shape, rows_of
from nightloom.providers.messages import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
ONE_BIT_PALETTE = bytes((1, 3, 0, 0, 0))
BLACK_ON_WHITE = b"\xff\xff\xff\0\0\0"
UNFILTERED = b"\0"


def draw(page: Page, shape: Shape) -> Image:
    from nightloom.context.frames.glyphs import glyph

    # A cell is one byte wide, so every 16th byte of a row's glyphs makes up one line of pixels.
    lines: list[bytes] = []
    for row in rows_of(to_cells(page.text), shape):
        glyphs = b"".join(map(glyph, row.ljust(shape.columns)))
        lines += [glyphs[line::CELL_HEIGHT] for line in range(CELL_HEIGHT)]
    lines += [bytes(shape.columns)] * (page.height - len(lines))
    return Image("image/png", _png(lines, page.width), page.width, page.height)


def _png(lines: list[bytes], width: int) -> bytes:
    """`Image.save` would unpack every bit and pack it again, which doubles the time to draw."""
    from PIL.PngImagePlugin import putchunk

    png = BytesIO()
    putchunk(png, b"IHDR", struct.pack(">II", width, len(lines)), ONE_BIT_PALETTE)
    putchunk(png, b"PLTE", BLACK_ON_WHITE)
    putchunk(png, b"IDAT", zlib.compress(UNFILTERED + UNFILTERED.join(lines), 2))
    putchunk(png, b"IEND")
    return SIGNATURE + png.getvalue()
