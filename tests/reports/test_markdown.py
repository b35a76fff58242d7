import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from nightloom.outcomes import Outcome
from nightloom.session.result import CheckResult, Result
from nightloom.wording.markdown import JOINER, block, code, quote, receipt, table, text

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>&|~#!$-+=:/@. \n1a", "```", "<b>", "&amp;", "http://a.b", "![a](b)", "12. "]
awkward = st.lists(st.sampled_from(PIECES), max_size=12).map("".join).filter(str.strip)


def shape_and_words(source):
    tokens = PARSER.parse(source)
    inline = [child for token in tokens for child in token.children or ()]
    words = "".join(child.content for child in inline).replace(JOINER, "")
    blocks = [token.tag for token in tokens if token.nesting == 1 or token.type == "fence"]
    return blocks, {child.type for child in inline}, words


@given(awkward)
def test_text_and_code_read_as_given_in_prose_and_in_tables(value):
    for write in (text, code):
        in_table = table([write(value)], [])
        for source, shape in ((write(value), ["p"]), (in_table, ["table", "thead", "tr", "th"])):
            blocks, kinds, words = shape_and_words(source)
            assert blocks == shape
            assert kinds <= {"text", "code_inline"}
            assert words == " ".join(value.split())


@given(awkward)
def test_nothing_breaks_out_of_a_block_or_a_quotation(value):
    [fence] = PARSER.parse(block(value))
    assert fence.content.strip("\n") == value.strip("\n")
    blocks, kinds, _ = shape_and_words(quote(value))
    assert set(blocks) == {"blockquote", "p"}
    assert kinds <= {"text", "hardbreak"}


@pytest.mark.parametrize(
    "live", ["@ada", "#12", "a/b#12", "!12", "GH-12", "https://a.b", "www.a.b", "a@b.c", ":tada:"]
)
def test_a_forge_finds_no_mention_reference_or_address_in_the_rendered_text(live):
    assert live not in PARSER.render(text(f"see {live} now"))


@pytest.mark.parametrize("write", [text, code, block, quote])
def test_closing_keywords_and_quick_actions_are_not_in_the_source(write):
    source = write("/merge\nFixes #1, closes: a/b#2, resolves https://a.b/issues/3\n/close")
    assert not re.search(r"(?im)^/|fixes|closes|resolves", source)


def test_ordinary_words_are_left_alone():
    assert text("Fix the close button (twice), then stop.") == (
        "Fix the close button (twice), then stop."
    )


def test_the_receipt_gives_the_task_each_check_the_files_and_the_cost():
    result = Result(
        session="s1",
        outcome=Outcome.VERIFIED,
        message="All checks pass.",
        cost_usd=0.25,
        files_changed=tuple(f"f{n}.py" for n in range(5000)),
        checks=(CheckResult(command="pytest", before=False, after=True),),
    )
    written = receipt(result, ["Drop <utcnow>.", "Then test."])
    assert "> Drop \\<utcnow\\>." in written
    assert "| `pytest` | failed | passed |" in written
    assert "5,000 files changed" in written
    assert f"And {5000 - written.count('- `f'):,} more." in written
    assert len(written) < 5000
    assert "$0.25" in written
