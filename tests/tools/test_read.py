import base64
import os
import random
import re
from io import BytesIO

import pytest
from PIL import Image

from nightloom.secrets import MASK
from tests.support.shells import put


def test_pages_fit_and_together_give_the_whole_file(call, bench):
    lines = [f"line {number} " + "x" * (number % 90) for number in range(1, 700)]
    put(bench.workspace / "long", "\r\n".join(lines))
    seen, offset = [], 1
    while offset:
        text = call("read", path="long", offset=offset).text
        assert len(text) <= 4000
        seen += re.findall(r"^(\d+)\t(.*)$", text, re.MULTILINE)
        offset = (more := re.search(r"offset=(\d+)", text)) and int(more[1])
    assert seen == [(str(number), line) for number, line in enumerate(lines, 1)]


def test_offset_and_limit(call, bench):
    put(bench.workspace / "short", "a\nb\nc\n")
    assert call("read", path="short", offset=2, limit=1).text.startswith("2\tb\n[More")
    assert call("read", path="short", offset=3, limit=1).text == "3\tc"
    assert call("read", path="short", offset=9).text == "short ends at line 3."


@pytest.mark.parametrize(
    ("encoding", "shown"), [("utf-8", "café"), ("utf-8-sig", "café"), ("latin-1", "caf\ufffd")]
)
def test_text_is_read_as_utf8(call, bench, encoding, shown):
    put(bench.workspace / "text", "café\n".encode(encoding))
    assert call("read", path="text").text == f"1\t{shown}"


def test_a_huge_line_is_masked_and_then_cut(call, bench):
    bench.secrets.add("QQQQQQQQ-marker")
    put(bench.workspace / "wide", "x" * 1945 + "QQQQQQQQ-marker" + "x" * 5_000_000 + "\nnext")
    text = call("read", path="wide").text
    assert "Q" not in text
    assert text.endswith("with bash]\n2\tnext")


def test_a_page_from_the_middle_of_a_private_key_is_masked(call, bench):
    body = base64.encodebytes(random.Random(1).randbytes(1200)).decode()
    kind = "PRIVATE KEY"
    put(bench.workspace / "key", f"-----BEGIN {kind}-----\n{body}-----END {kind}-----\nafter")
    assert call("read", path="key", offset=5, limit=1).text.startswith(f"5\t{MASK}\n")
    assert call("read", path="key").text.endswith("\n25\tafter")


def test_a_folder_is_listed(call, bench):
    put(bench.workspace / "folder/b", "")
    put(bench.workspace / "folder/a/c", "")
    assert call("read", path="folder").text == "a/\nb"
    assert call("read", path="folder/b").text == "(empty)"


def test_what_is_not_text_is_named_and_never_waited_for(call, bench):
    os.mkfifo(bench.workspace / "fifo")
    put(bench.workspace / "binary", b"\0\1\2")
    assert "pipe, socket or device" in call("read", path="fifo").text
    assert "pipe, socket or device" in call("read", path="/dev/zero").text
    assert "binary or UTF-16 (3 bytes)" in call("read", path="binary").text
    assert "No such file" in call("read", path="absent").text


def test_an_image_is_scaled_down_for_a_model_that_sees(call, bench):
    noise = Image.frombytes("RGB", (2000, 1000), random.Random(1).randbytes(6_000_000))
    noise.save(bench.workspace / "noise.bmp")
    [image] = call("read", path="noise.bmp").images
    decoded = Image.open(BytesIO(image.data))
    assert decoded.size == (image.width, image.height) == (1568, 784)
    assert decoded.get_format_mimetype() == image.media_type
    assert len(image.data) < 3 << 20
    assert "cannot view images" in call("read", {"vision": False}, path="noise.bmp").text


def test_a_broken_image_is_an_error_for_the_model(call, bench):
    Image.effect_noise((200, 200), 50).save(whole := BytesIO(), "png")
    put(bench.workspace / "broken.png", whole.getvalue()[:500])
    assert "cannot be shown" in call("read", path="broken.png").text
