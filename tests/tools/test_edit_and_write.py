import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightloom.secrets import MASK
from tests.support.shells import put


@pytest.fixture
def file(bench):
    (path := bench.workspace / "file").unlink(missing_ok=True)
    return path


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nb\r\nc\r\nd\r\n", b"a\r\nB\r\nnew\r\nc\r\nd\r\n"),
        (b"a\nb\r\nc\nd\r\n", b"a\nB\r\nnew\r\nc\nd\r\n"),
        (b"a\r\nb\nc\r\n", b"a\r\nB\nnew\nc\r\n"),
        (b"a\nb\nc", b"a\nB\nnew\nc"),
        (b"caf\xe9\nb\nc\n", b"caf\xe9\nB\nnew\nc\n"),
        (b"\xc3\xa9 \xff\nb\nc\n", b"\xc3\xa9 \xff\nB\nnew\nc\n"),
        (codecs.BOM_UTF8 + b"b\nc\n", codecs.BOM_UTF8 + b"B\nnew\nc\n"),
    ],
)
def test_an_edit_keeps_line_endings_encoding_and_mode(call, file, before, after):
    put(file, before).chmod(0o751)
    assert not call("edit", path="file", old="b\nc", new="B\nnew\nc").is_error
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o751)


@given(head=st.binary(), tail=st.binary())
def test_an_edit_changes_only_the_intended_bytes(call, bench, head, tail):
    file = put(bench.workspace / "any", head + b"<old>" + tail)
    refused = call("edit", path="any", old="<old>", new="<new>").is_error
    assert file.read_bytes() == head + (b"<old>" if refused else b"<new>") + tail


def test_old_text_may_start_at_a_line_end(call, file):
    put(file, b"a\r\nb\r\n")
    call("edit", path="file", old="\nb", new="\nc")
    assert file.read_bytes() == b"a\r\nc\r\n"


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16"])
def test_a_change_that_would_mix_encodings_is_refused(call, file, encoding):
    put(file, before := "name = Жук".encode(encoding))
    assert call("edit", path="file", old="name", new="é").is_error
    assert call("write", path="file", content="é").is_error
    assert file.read_bytes() == before


def test_a_rewrite_never_drops_letters_that_read_could_not_show(call, file):
    put(file, before := "name = Müller\nport = 1\n".encode("latin-1"))
    assert "Use edit" in call("write", path="file", content="name = Mller\nport = 2\n").text
    assert file.read_bytes() == before


def test_an_ambiguous_edit_is_refused_unless_all_is_set(call, file):
    put(file, "x\nx\nx\n")
    assert "lines 1, 2, 3" in call("edit", path="file", old="x", new="y").text
    assert call("edit", path="file", old="x\nx", new="y").is_error
    call("edit", path="file", old="x", new="y", all=True)
    assert file.read_text() == "y\ny\ny\n"


@pytest.mark.parametrize("old", ["def total(items):\n  return sum(items)", "def totl(item):"])
def test_a_failed_edit_shows_the_nearest_match(call, file, old):
    put(file, "import os\n\ndef total(items):\n\treturn sum(items)\n")
    output = call("edit", path="file", old=old, new="")
    assert output.is_error
    assert "3\tdef total(items):\n4\t\treturn sum(items)" in output.text


def test_a_mask_never_replaces_a_secret(call, bench, file):
    bench.secrets.add("marker-51c2e8")
    put(file, "key = marker-51c2e8\nport = 1\n")
    outputs = [
        call("write", path="file", content=f"key = {MASK}\nport = 2\n"),
        call("edit", path="file", old=f"key = {MASK}", new=f"token = {MASK}"),
        call("edit", path="file", old="key = marker-51c2e8", new=f"key = {MASK}"),
        call("edit", path="file", old="key = marker", new="key = marker"),
        call("edit", path="file", old="key = other\nport = 1", new=""),
    ]
    assert all(output.is_error and "51c2e8" not in output.text for output in outputs)
    call("edit", path="file", old="port = 1", new="port = 2")
    assert file.read_text() == "key = marker-51c2e8\nport = 2\n"


def test_write_makes_folders(call, bench):
    call("write", path="new/folder/file", content="é\n")
    assert (bench.workspace / "new/folder/file").read_bytes() == b"\xc3\xa9\n"


def test_a_rewrite_keeps_the_form_of_the_file(call, file):
    put(file, codecs.BOM_UTF8 + b"a\r\nb\nlonger than what follows\r\n").chmod(0o755)
    call("write", path="file", content="a\nnew\nb\n")
    assert file.read_bytes() == codecs.BOM_UTF8 + b"a\r\nnew\r\nb\n"
    assert file.stat().st_mode & 0o777 == 0o755


def test_file_tools_obey_the_sandbox_through_links_too(call, bench):
    outside, hidden = put(bench.root / "outside"), put(bench.sessions / "one/git/config")
    for target in (outside, hidden, bench.root / "absent"):
        (link := bench.workspace / f"to-{target.name}").symlink_to(target)
        for path in (str(target), link.name):
            assert call("write", path=path, content="changed").is_error
            assert call("edit", path=path, old="private", new="changed").is_error
    assert call("read", path="to-config").is_error
    assert outside.read_text() == hidden.read_text() == "private"
    assert not (bench.root / "absent").exists()


@pytest.mark.parametrize("path", [".", "", "a\0b", "x" * 5000, "/dev/null", "\ud800"])
def test_a_path_that_is_no_file_is_an_error_for_the_model(call, path):
    assert call("write", path=path, content="x").is_error
    assert call("edit", path=path, old="x", new="y").is_error
