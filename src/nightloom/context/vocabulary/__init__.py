"""Token counts from OpenAI's o200k_base vocabulary, which ships here so that nothing downloads."""

import gzip
import threading
from binascii import a2b_base64
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiktoken import Encoding

FILE = files(__name__) / "o200k_base.tiktoken.gz"

# Merging is quadratic in the length of one word, and a very long one overflows tiktoken's stack.
CHUNK_CHARS = 4096

_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_WORDS = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

_loading = threading.Lock()


def count_tokens(text: str) -> int:
    with _loading:
        encoding = _encoding()
    return sum(
        len(encoding.encode_ordinary(text[start : start + CHUNK_CHARS]))
        for start in range(0, len(text), CHUNK_CHARS)
    )


@cache
def _encoding() -> "Encoding":
    from tiktoken import Encoding

    with FILE.open("rb") as packed, gzip.open(packed) as lines:
        ranks = {a2b_base64(token): int(rank) for token, rank in map(bytes.split, lines)}
    encoding = Encoding("o200k_base", pat_str=_WORDS, mergeable_ranks=ranks, special_tokens={})
    # The encoder has its own copy, and this one takes 25 MB.
    ranks.clear()
    return encoding
