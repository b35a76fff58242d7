"""Finding and masking secrets: values known to be secret, and tokens that look it."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Self
from urllib.parse import quote, quote_plus, unquote

MASK = "[nightloom:masked-secret]"

SHORTEST_SECRET = 8
LONGEST_PLACEHOLDER = 20
BASE64_LINE = 76

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:KEYS?|PASS|PAT|AUTH|AUTHORIZATION|CREDENTIALS?|COOKIE|WEBHOOK)(?:_|$)"
    r"|(?:TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|APIKEY|_PWD)(?:_|$)"
)
_DESCRIBES_A_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|MODE|METHOD|PROVIDER|ENV|HEADER|PREFIX)$"
    r"|^GIT_CONFIG_KEY_|^(?:CACHE|SORT|PRIMARY|PARTITION)_KEY$|(?:PUBLIC|PROJECT)_KEY$|^KEY$"
)
_PLACEHOLDER_WORDS = re.compile(
    r"(?:sk|ant|api|key|token|secret|password|pass|test|testing|dummy|fake|example|local|dev|my"
    r"|your|here|no|not|none|needed|required|used|unused|empty|change|me|placeholder|default"
    r"|admin|lm|studio|ollama|anything|scripted|x|123|[-_ .])+",
    re.IGNORECASE,
)
_WORD_OR_NUMBER = re.compile(r"[A-Za-z][a-z]{,10}|[\d.]{,11}")
_URL_LOGIN = re.compile(r"://([^\s/:@]*+)(?::([^\s/@]++))?@")

# Each shape starts with a literal, which `re` finds far faster than one of many alternatives.
_TOKEN_SHAPES = tuple(
    re.compile(shape, re.ASCII)
    for shape in (
        r"sk-(?<![A-Za-z0-9]sk-)[\w-]{32,}",
        r"sk_live_[A-Za-z0-9]{24,}",
        r"gh[pousr]_[A-Za-z0-9]{36,}",
        r"github_pat_\w{50,}",
        r"eC1hY2Nlc3MtdG9rZW46[A-Za-z0-9+/]{20,}=*",  # As GitHub's runners leave it in .git/config.
        r"glpat-[\w-]{20,}",
        r"xox[abeprs]-\d{6}[\w-]{20,}",
        r"AKIA(?<![A-Za-z0-9+/]AKIA)[A-Z0-9]{16}(?![A-Za-z0-9+/])",
        r"ASIA(?<![A-Za-z0-9+/]ASIA)[A-Z0-9]{16}(?![A-Za-z0-9+/])",
        r"AIza(?<![A-Za-z0-9+/]AIza)[\w-]{35}(?![\w+/-])",
        r"ya29\.[\w-]{50,}",
        r"npm_[A-Za-z0-9]{36}\b",
        r"pypi-AgE[\w-]{50,}",
        r"hf_(?<!\whf_)[A-Za-z]{34}\b",
        r"pn[ub]_[A-Za-z0-9]{36}\b",
        r"eyJ(?<![\w-]eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,}",
    )
)
# The gaps allow for line numbers, diff markers, quotes and escaped line ends.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?!-----).){,200}?[A-Za-z0-9+/]{60,}+"
    r"(?:(?:(?!-----).){1,60}?[A-Za-z0-9+/]{60,}+)*+"
    r"(?:(?:(?!-----).){,200}+-----END [A-Z0-9 ]{,20}PRIVATE KEY(?: BLOCK)?-----)?",
    re.DOTALL,
)


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._value_of_form: dict[str, str] = {}
        self.add(*values)

    @classmethod
    def from_environment(cls, also: Iterable[str] = ()) -> Self:
        """The secrets in this process's variables. `also` names variables known to hold one."""
        named = set(also)
        return cls(
            secret
            for name, value in os.environ.items()
            for secret in _secrets_in(value, is_secret=name in named or _is_secret(name, value))
        )

    def add(self, *values: str) -> None:
        """Short and everyday values are left out: masking them would wreck ordinary text."""
        for value in map(str.strip, values):
            if not _is_everyday(value):
                self._value_of_form.update(dict.fromkeys(_forms(value), value))

    def include(self, other: "Secrets") -> None:
        self._value_of_form.update(other._value_of_form)

    def find(self, text: str) -> set[str]:
        found = (text[start:end] for start, end in self._spans(text))
        return {self._value_of_form.get(form, form) for form in found}

    def mask(self, text: str, *, keep_lines: bool = False) -> str:
        """With `keep_lines`, a secret of several lines leaves a mask on each."""
        if len(text) < SHORTEST_SECRET:
            return text
        if MASK in text:
            return MASK.join(self.mask(part, keep_lines=keep_lines) for part in text.split(MASK))
        parts: list[str] = []
        position = 0
        for start, end in sorted(self._spans(text)):
            if start >= position:
                parts += (text[position:start], MASK)
            if keep_lines:
                parts.append(f"\n{MASK}" * text.count("\n", max(start, position), end))
            position = max(position, end)
        if not parts:
            return text
        # Again, because a token glued to a secret only now stands alone.
        return self.mask("".join(parts) + text[position:], keep_lines=keep_lines)

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for form in list(self._value_of_form):  # Another thread may be adding one.
            start = text.find(form)
            while start >= 0:
                yield start, start + len(form)
                start = text.find(form, start + len(form))
        for shape in _TOKEN_SHAPES:
            yield from (match.span() for match in shape.finditer(text) if _is_random(match[0]))
        yield from (match.span() for match in _PRIVATE_KEY.finditer(text))
        for match in _URL_LOGIN.finditer(text):
            if re.fullmatch(r"[\w%+=.~-]{20,}", match[2] or "") and _is_random(match[2]):
                yield match.span(2)


def secrets_among(settings: dict[str, str]) -> set[str]:
    """The values that their names, or their place in a URL, show to be secret."""
    found = _secrets_in(settings, is_secret=False)
    return {secret for secret in found if not _is_everyday(secret.strip())}


def _is_secret(name: str, value: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).upper()
    if not _SECRET_NAME.search(words) or _DESCRIBES_A_SECRET.search(words):
        return False
    if value.startswith(("http://", "https://")):
        return "WEBHOOK" in words
    return not (value.startswith("/") and os.path.lexists(value))


def _secrets_in(value: object, *, is_secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets_in(item, is_secret=_is_secret(name, str(item)))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, is_secret=is_secret)
    elif isinstance(value, str):
        if is_secret:
            yield value
            yield from re.findall(r"^(?:Bearer |Basic |[\w.@-]+:(?!//))(\S+)$", value)
        for user, password in _URL_LOGIN.findall(value):
            if password:
                yield from (password, unquote(password))
            if len(user) >= 20 and _is_random(user):
                yield user
        yield from _secrets_in(_nested(value), is_secret=is_secret)


def _nested(value: str) -> object:
    try:
        return json.loads(value) if value.lstrip().startswith(("{", "[")) else None
    except ValueError:
        return None


def _is_everyday(value: str) -> bool:
    return (
        len(value) < SHORTEST_SECRET
        or value in MASK
        or _WORD_OR_NUMBER.fullmatch(value) is not None
        or (len(value) <= LONGEST_PLACEHOLDER and _PLACEHOLDER_WORDS.fullmatch(value) is not None)
    )


def _is_random(token: str) -> bool:
    """Tell a real token from an identifier, or from a stand-in such as documentation shows."""
    if "EXAMPLE" in token.upper() or len(set(token)) < 10:
        return False
    return any(
        not run.isdigit() and not re.fullmatch(r"[A-Z]?[a-z]+|[A-Z]{,15}", run)
        for run in re.findall(r"[A-Za-z0-9]{12,}", token)
    )


def _forms(value: str) -> Iterator[str]:
    raw = value.encode(errors="surrogateescape")
    yield from (value, json.dumps(value)[1:-1], quote(raw, safe=""), quote_plus(raw), raw.hex())
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        whole = encode(raw).decode()
        yield whole
        yield from re.findall(f".{{20,{BASE64_LINE}}}", whole[:-4])
        # Inside longer base64 a value starts at any of three offsets, its edges mixed with others.
        for offset in range(3):
            inner = raw[offset : offset + (len(raw) - offset) // 3 * 3]
            yield encode(inner).decode()
