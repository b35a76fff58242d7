import os
import subprocess
import sys
from difflib import SequenceMatcher
from io import BytesIO

import PIL.Image
import pytest

from nightloom.context.frames import Shape, draw, paginate
from nightloom.context.frames.glyphs import glyph
from nightloom.context.frames.notation import RESERVED, RIGHT_HALF, to_cells, to_text

SHAPE = Shape(1088, 1088)
PRINTABLE = "".join(map(chr, range(32, 127)))
CODE = '''\
def overdue(invoices, today):
    """Return the invoices that should have been paid before today, oldest first."""
    late = []
    for invoice in invoices:
        if invoice.paid or invoice.due >= today:
            continue
        late.append((invoice.due, invoice.number, round(invoice.total * 1.25, 2)))
    return sorted(late, key=lambda entry: entry[1])
'''
PROSE = """\
The billing tests fail because the fixture builds a naive timestamp, while the model now
expects an aware one. I changed the fixture, ran the suite again, and 147 tests passed.
Two warnings remain, both from a dependency, and neither concerns the change.
"""


def frame_of(text, shape=SHAPE):
    [page] = paginate(text, shape)
    return draw(page, shape)


def read_cells(image, alphabet):
    """Matches the PNG's pixels against the glyphs, as a perfect reader would."""
    picture = PIL.Image.open(BytesIO(image.data)).convert("L").point(lambda v: 255 - v, "1")
    known = {glyph(character)[:16]: character for character in alphabet}
    known |= {glyph(character)[16:]: RIGHT_HALF for character in alphabet}
    return "".join(
        known[picture.crop((x, y, x + 8, y + 16)).tobytes()]
        for y in range(0, picture.height, 16)
        for x in range(0, picture.width, 8)
    )


def test_the_pixels_hold_the_exact_text_with_its_indentation():
    text = f"{CODE}\tall: 漢字かな 한글 é Ж 😀\r\n  a\n   b{PRINTABLE}"
    cells = read_cells(frame_of(text), set(to_cells(text)) - {RIGHT_HALF})
    assert to_text(cells.rstrip(" ")) == text


def test_no_two_common_characters_look_alike():
    alphabet = {*PRINTABLE, *RESERVED, *"éüßЖλ漢字語かカ한글→✓"}
    assert len({glyph(character) for character in alphabet}) == len(alphabet)


def test_zero_has_a_stroke_where_the_letter_o_is_hollow():
    def has_ink_in_the_middle(character):
        return any(line & 0b00011000 for line in glyph(character)[7:12])

    assert has_ink_in_the_middle("0")
    assert not has_ink_in_the_middle("O")


def test_cjk_is_drawn_across_two_cells():
    pixels = glyph("漢")
    assert len(pixels) == 32
    assert any(pixels[:16]) and any(pixels[16:])


def test_a_frame_is_a_png_of_its_pages_size():
    for page in paginate(CODE * 40, SHAPE):
        image = draw(page, SHAPE)
        picture = PIL.Image.open(BytesIO(image.data))
        assert (picture.format, image.media_type) == ("PNG", "image/png")
        assert picture.size == (image.width, image.height) == (page.width, page.height)


def test_another_process_draws_the_same_bytes_and_loads_pillow_only_to_draw():
    script = """
import sys
from nightloom.context.frames import Shape, draw, paginate
[page] = paginate("def 漢字(): return 0", Shape(1088, 1088))
assert "PIL" not in sys.modules and "numpy" not in sys.modules
sys.stdout.buffer.write(draw(page, Shape(1088, 1088)).data)
"""
    drawn = subprocess.check_output([sys.executable, "-c", script])
    assert drawn == frame_of("def 漢字(): return 0").data


@pytest.mark.services
@pytest.mark.parametrize(("text", "least"), [(PROSE, 0.97), (CODE, 0.93)], ids=["prose", "code"])
def test_tesseract_reads_a_frame_back(program, text, least):
    read = subprocess.check_output(
        [program("tesseract"), "-", "-", "--psm", "6"],
        input=frame_of(text).data,
        env=os.environ | {"OMP_THREAD_LIMIT": "1"},
    )
    written, seen = "".join(text.split()), "".join(read.decode().split())
    matches = SequenceMatcher(None, written, seen, autojunk=False).get_matching_blocks()
    assert sum(match.size for match in matches) / len(written) >= least
