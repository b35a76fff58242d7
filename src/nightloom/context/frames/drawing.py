"""A page as a black and white PNG."""

from io import BytesIO

from nightloom.context.frames.notation import to_cells
from nightloom.context.frames.pages import CELL_HEIGHT, Page, Shape, rows_of
from nightloom.providers.messages import Image

BLACK_ON_WHITE = b"\xff\xff\xff\0\0\0"


def draw(page: Page, shape: Shape) -> Image:
    import PIL.Image

    from nightloom.context.frames.glyphs import glyph

    # A cell is one byte wide, so every 16th byte of a row's glyphs makes up one line of pixels.
    lines: list[bytes] = []
    for row in rows_of(to_cells(page.text), shape):
        glyphs = b"".join(map(glyph, row.ljust(shape.columns)))
        lines.extend(glyphs[line::CELL_HEIGHT] for line in range(CELL_HEIGHT))
    pixels = b"".join(lines).ljust(page.height * shape.columns, b"\0")

    picture = PIL.Image.frombytes("P", (page.width, page.height), pixels, "raw", "P;1")
    picture.putpalette(BLACK_ON_WHITE)
    png = BytesIO()
    picture.save(png, "PNG", compress_level=2)
    return Image("image/png", png.getvalue(), page.width, page.height)
