import base64
import json
import random
import string
import sysconfig
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nightloom
from nightloom.secrets import MASK, Secrets

VALUE = 'k9/Zq+"marker"=81x'


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


KEY_LINES = base64.encodebytes(random.Random(1).randbytes(600)).decode()
KEY_KIND = "RSA PRIVATE KEY"
PRIVATE_KEY = f"-----BEGIN {KEY_KIND}-----\n{KEY_LINES}-----END {KEY_KIND}-----"
TOKENS = [
    "sk-ant-api03-" + noise(93),
    "ghp_" + noise(36),
    "github_pat_" + noise(82),
    "glpat-" + noise(20),
    "AKIA" + noise(16, string.ascii_uppercase),
    "AIza" + noise(35),
    f"eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}",
    PRIVATE_KEY,
    json.dumps(PRIVATE_KEY)[1:-1],
    PRIVATE_KEY.replace("\n", "\n+"),
]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANTHROPIC_API_KEY", "marker-4412"),
        ("AWS_ACCESS_KEY_ID", "marker-4412"),
        ("PGPASSWORD", "marker-4412"),
        ("PREFECT_API_AUTH_STRING", "admin:marker-4412"),
        ("NAMED_BY_THE_JOB", "marker-4412"),
        ("SERVICES", '{"db": [{"clientSecret": "marker-4412", "host": "db-host-1"}]}'),
        ("DATABASE_URL", "postgres://app:marker-4412@db-host-1/app"),
    ],
)
def test_secrets_are_found_in_the_environment(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    secrets = Secrets.from_environment(also=["NAMED_BY_THE_JOB"])
    assert secrets.mask("marker-4412 at db-host-1") == f"{MASK} at db-host-1"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("OPENAI_API_KEY", key) for key in ("x", "test", "ollama", "not-needed", "test-key")),
        ("POSTGRES_PASSWORD", "postgres"),
        ("MAX_TOKENS", "100000000"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("TOKEN_FILE", "/run/app/token"),
        ("AUTH_URL", "https://login.example.com"),
        ("PWD", "/home/ada/project"),
    ],
)
def test_everyday_values_are_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert Secrets.from_environment().mask(f"some {value} here") == f"some {value} here"


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(VALUE),
        quote(VALUE, safe=""),
        VALUE.encode().hex(),
        *(base64.b64encode(f"{user}:{VALUE}\n".encode()).decode() for user in ("a", "ab", "abc")),
    ],
)
def test_encodings_of_a_known_value_are_masked(text):
    assert Secrets([VALUE]).find(text) == {VALUE}
    assert MASK in Secrets([VALUE]).mask(text)


@pytest.mark.parametrize("token", TOKENS, ids=range(len(TOKENS)))
def test_token_shapes_are_masked(token):
    assert Secrets().mask(f'key = "{token}";') == f'key = "{MASK}";'
    assert Secrets().find(f"{token}\n") == {token}


def test_a_private_key_without_its_end_is_masked():
    assert Secrets().mask("\n".join(PRIVATE_KEY.split("\n")[:4])) == MASK


def test_overlapping_values_leave_nothing():
    assert Secrets(["first-1-shared", "shared-2-last"]).mask("first-1-shared-2-last") == MASK


def test_source_code_and_stand_ins_are_left_alone():
    roots = [Path(nightloom.__file__).parent, Path(sysconfig.get_path("stdlib"), "urllib")]
    texts = [file.read_text() for root in roots for file in root.rglob("*.py")]
    texts += [
        "AKIAIOSFODNN7EXAMPLE ghp_" + "x" * 36,
        "sk-toggleable__label-arrow-with-a-long-name task-" + noise(40),
        "https://x-access-token:${GITHUB_TOKEN}@host postgres://user:password@localhost",
        f'START = "-----BEGIN {KEY_KIND}-----"\nEND = "-----END {KEY_KIND}-----"',
    ]
    assert set().union(*map(Secrets().find, texts)) == set()


@given(st.lists(st.sampled_from([*TOKENS, VALUE, MASK, "\n"]) | st.text(max_size=3)).map("".join))
def test_masking_is_complete_and_idempotent(text):
    secrets = Secrets([VALUE])
    masked = secrets.mask(text)
    assert not secrets.find(masked)
    assert secrets.mask(masked) == masked
    assert secrets.mask(text, keep_lines=True).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "unit", ["eyJ", "sk-", "://a:", "AKIA", "ghp_", f"-----BEGIN {KEY_KIND}-----" + "A" * 59 + " "]
)
def test_repetitive_text_does_not_hang(unit):
    text = unit * (500_000 // len(unit))
    assert Secrets().mask(text) == text
