"""The manual says what the code does: its tables, examples, commands and links."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml
from cyclopts import MissingArgumentError
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from nightloom.cli.main import build_app
from nightloom.config.loading import load_job
from nightloom.config.reference import json_schema, settings_reference

TOP = Path(__file__).parents[2]
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/*.md")])
STARTER = (TOP / "src/nightloom/config/starter.yml").read_text()
PLACEHOLDERS = {"N": "1", "BACKEND": "local", "NAME": "full"}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens_of(page, *types):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    return [token for token in tokens if token.type in types]


def examples_in(page, language):
    return [token.content for token in tokens_of(page, "fence") if token.info == language]


def job_examples():
    for page in PAGES:
        for number, text in enumerate(examples_in(page, "yaml"), 1):
            # Editors are taught Nightloom's spellings only.
            yield pytest.param(text, "methodOrder" not in text, id=f"{page.name} {number}")
    for path in sorted(TOP.glob("deployments/jobs/*.yml")):
        yield pytest.param(path.read_text(), True, id=path.name)
    yield pytest.param(STARTER, True, id="starter")
    switched_on = re.sub(r"^# (?=[a-z]\w*: )", "", STARTER, flags=re.MULTILINE)
    yield pytest.param(switched_on, True, id="starter, switched on")
    as_typed = (
        "name: 007\nverify: true\nsetup:\nlimits:\nmemory: {backend: off}\nthinking: off\n"
        "fold: {enabled: no}\nmcpServers: {db: {command: db, args: [5432], env: {DEBUG: 1}}}\n"
    )
    yield pytest.param(as_typed, True, id="bare values")


@pytest.fixture(scope="module")
def editor():
    return jsonschema.Draft202012Validator(json_schema())


@pytest.fixture(scope="module")
def app():
    return build_app()


@pytest.mark.parametrize(
    ("file", "flags"), [("settings.md", ["--markdown"]), ("job.schema.json", [])]
)
def test_generated_pages_are_current(cli, file, flags):
    mend = f"nightloom {' '.join(['schema', *flags])} > docs/{file}"
    assert (TOP / "docs" / file).read_text() == cli("schema", *flags).out, f"Run: {mend}"


def test_every_setting_has_a_meaning():
    assert re.findall(r"^\| (\S+) .*\|  \|$", settings_reference(), re.MULTILINE) == []


@pytest.mark.parametrize(("text", "is_ours"), list(job_examples()))
def test_a_job_example_suits_the_loader_and_editors(tmp_path, editor, text, is_ours):
    (path := tmp_path / "job.yml").write_text(text)
    assert load_job(path).model_fields_set
    for read in (yaml.safe_load, YAML(typ="safe").load):  # YAML 1.1 and 1.2
        assert editor.is_valid(read(text)) == is_ours


@pytest.mark.parametrize(
    "job",
    [
        {"verfy": "x"},
        {"attempts": 0},
        {"limits": {"usd": "much"}},
        {"memory": {"backend": True}},
        {"fold": {"enabled": "maybe"}},
        {"verify": [{"echo a": "b"}]},
    ],
    ids=json.dumps,
)
def test_editors_see_mistakes(editor, job):
    assert not editor.is_valid(job)


def arguments_of(line):
    line = re.sub(r"\[(--.*?)\]", r"\1", line).split(" > ")[0]
    words = [word.split("|")[0] for word in shlex.split(line, comments=True)]
    return [PLACEHOLDERS.get(word, word) for word in words[words.index("nightloom") + 1 :]]


@every_page
def test_command_lines_parse(app, page):
    lines = "".join(examples_in(page, "sh")).replace("\\\n", "").splitlines()
    mentions = [token.content for token in tokens_of(page, "code_inline")]
    for line in [*lines, *mentions]:
        if re.match(r"(uv run )?nightloom ", line):
            arguments = arguments_of(line)
            assert arguments[0] in app, line
            try:
                app.parse_args(arguments, exit_on_error=False, print_error=False)
            except MissingArgumentError:
                assert line in mentions  # Prose may name a command or a flag alone.


def anchors_of(page):
    tokens = MarkdownIt().parse(page.read_text())
    titles = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@every_page
def test_links_resolve(page):
    for token in tokens_of(page, "link_open", "image"):
        link = token.attrs.get("href") or token.attrs["src"]
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), link
