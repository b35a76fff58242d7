import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import types

from nightloom.agent.session import Session
from nightloom.config.tools import McpServer
from nightloom.mcp.tools import output_of, portable_name, portable_schema
from nightloom.scripted import say
from nightloom.secrets import MASK
from nightloom.tools.custom import PORTABLE_NAME


@given(st.text(), st.sets(st.text(max_size=90) | st.from_regex(r"a{60}[._ /]", fullmatch=True)))
def test_names_suit_every_provider_and_stay_apart(server, tools):
    names = {portable_name(server, tool) for tool in tools}

    assert len(names) == len(tools) and all(map(PORTABLE_NAME.fullmatch, names))


def test_alternatives_at_the_top_of_a_schema_become_optional_fields():
    text, definitions = {"type": "string"}, {"ByName": {"properties": {"name": {}}}}
    forms = [{"properties": {"id": text}, "required": ["id"]}, {"$ref": "#/$defs/ByName"}]

    assert portable_schema({"oneOf": forms, "$defs": definitions}) == {
        "type": "object",
        "properties": {"id": text, "name": {}},
        "$defs": definitions,
    }


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"content": []}, "(no output)"),
        ({"content": [], "structuredContent": {"open": 2}}, '{"open": 2}'),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "c"}}]}, "a:b\nc"),
        ({"content": [{"type": "image", "data": "AAAA", "mimeType": "x"}]}, "unreadable image"),
        ({"content": [{"type": "audio", "data": "AAAA", "mimeType": "x"}]}, "(audio) is left out"),
    ],
)
def test_every_kind_of_result_becomes_text(result, text):
    assert text in output_of(types.CallToolResult.model_validate(result)).text


def test_secrets_are_told_from_plain_values_by_place_or_by_look():
    server = McpServer(
        command="x",
        args=("--password", "${A}", "--repo=${B}", "${C}"),
        env={"DB": "${D}", "WHERE": "${E}"},
    )
    variables = {
        "A": "horse-staple",
        "B": "acme/billing",
        "C": "q7Zp4LmX92vbTk",
        "D": "postgres://app:hunter-two@db/app",
        "E": "eu-central-1",
    }

    assert set(server.secrets_from(variables)) == {"horse-staple", "q7Zp4LmX92vbTk", "hunter-two"}


def test_an_expanded_secret_stays_masked_when_settings_change(run):
    session = Session(run([say("Done.")]).log)
    session.secrets.add("horse-staple")
    session.reload_settings()

    assert session.log.mask("horse-staple") == MASK
