from hypothesis import example, given, settings
from hypothesis import strategies as st

from nightloom.context.frames import READING_GUIDE, Shape, paginate, undrawable_share
from nightloom.context.frames.notation import RESERVED, RIGHT_HALF, to_cells
from nightloom.context.frames.pages import rows_of

TINY = Shape(width=5 * 8, height=3 * 16)
AWKWARD = [" ", "  ", "   ", "\n", "\r\n", "\t", "\0", "漢", "é", "😀", "\ud800", "⟦41⟧", "▸", "▮"]
texts = st.lists(st.sampled_from(AWKWARD) | st.text("ab", max_size=6) | st.characters()).map(
    "".join
)


@settings(max_examples=300)
@given(texts)
def test_pages_join_back_to_the_text_and_each_fits_its_frame(text):
    pages = paginate(text, TINY)
    assert "".join(page.text for page in pages) == text
    for page in pages:
        cells = to_cells(page.text)
        rows = rows_of(cells, TINY)
        assert "".join(rows) == cells
        assert len(rows) * 16 <= page.height <= TINY.height
        assert not any(row.startswith(RIGHT_HALF) for row in rows)


@settings(max_examples=300)
@given(texts, texts)
@example("a" * 14 + "   ", " b")
@example("a" * 15 + " ", "   ")
def test_adding_text_never_changes_a_full_page(text, more):
    full = paginate(text, TINY)[:-1]
    assert paginate(text + more, TINY)[: len(full)] == full


def test_only_the_last_page_is_open_and_it_shrinks_to_fit():
    pages = paginate("x" * 1030, Shape(80, 800))
    assert [page.height for page in pages] == [800, 800, 48]


def test_no_text_makes_no_pages():
    assert paginate("", TINY) == []


def test_indentation_is_visible_and_short():
    assert to_cells("if x:\n        y\n\tz\n      w") == "if x:▮▸▸y▮↦z▮▸▹w"


def test_a_mark_in_the_text_is_not_mistaken_for_whitespace():
    assert to_cells("▸😀") == "⟦25B8⟧⟦1F600⟧"


def test_the_guide_explains_every_mark():
    assert all(mark in READING_GUIDE for mark in RESERVED)


def test_only_what_appears_as_a_code_point_counts_as_undrawable():
    assert undrawable_share("") == 0
    assert undrawable_share("café Привет 漢字 한국어 ┌─┐\r\n\t") == 0
    assert undrawable_share("ab😀\x1b") == 0.5
    assert undrawable_share("שלום") == 1
