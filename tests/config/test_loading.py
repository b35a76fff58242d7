import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from nightloom.config.document import read_value
from nightloom.config.job import Job
from nightloom.config.loading import home_config, job_from, load_job, parse_assignment
from nightloom.errors import BadInput

CLEAN = "name: 007\ntask: Fix the café\nverify: true\nlimits:\n  usd: 2.5\nfold:\n  enabled: no\n"


@pytest.fixture
def load(tmp_path):
    def call(content):
        path = tmp_path / "job.yml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_job(path)

    return call


def test_values_mean_what_they_look_like(load):
    job = load(CLEAN + "compaction: {strategy: off}\nsetup:\n")
    assert (job.name, job.task, job.verify, job.setup) == ("007", ("Fix the café",), ("true",), ())
    assert (job.limits.usd, job.fold.enabled, job.compaction.strategy) == (2.5, False, "off")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n# A comment\n\n{CLEAN}\n\n".encode(),
        CLEAN.replace("\n", "  \n").rstrip().encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(CLEAN)


def test_comments_and_harmless_lookalikes_are_not_refused(load):
    job = load(
        "name: a  #1 of 3\nattempts: 2 # 2 will do\ntask: |\n  Fix #12:\n  ```\n  \xa0x\n  ```\n"
        "verify: |\n  ! grep -q x f || exit 1\n  if a && b; then c; fi\n  ! grep -q y f\n"
    )
    assert (job.name, job.attempts, job.task) == ("a", 2, ("Fix #12:\n```\n\xa0x\n```",))


@pytest.mark.parametrize(
    "command",
    [
        "! grep -q '[“”]' f",
        'test "a \u2013 b"',
        "true # the “easy” one",
        "cat <<E\n“a”\nE",
        "! git grep -q \u2014 -- docs",
        "! grep -r [“”] docs",
        "test -f l\u2019été.md",
        "echo Checking \u2013 please wait; pytest",
        'test -z "$(git grep "a \u2014 b")"',
        "grep -q $'it\\'s “x”' f",
    ],
)
def test_typography_that_a_command_means_is_kept(load, command):
    assert load(json.dumps({"verify": command, "task": "“Fix” it"})).verify == (command,)


def test_a_quoted_value_may_start_with_a_curly_quote(load):
    assert load("diff: {protect: '“A” b.md'}").diff.protect == ("“A” b.md",)


@pytest.mark.parametrize(
    "lines",
    [
        ("ruff check &&", "pytest"),
        ("git diff", "| grep -q x"),
        ("pip install", "-r a.txt", "--no-deps"),
        ("for f in *.py; do", "python $f;", "done"),
    ],
)
def test_a_command_that_plainly_goes_on_is_read_whole(load, lines):
    assert load("verify:\n  - " + "\n    ".join(lines)).verify == (" ".join(lines),)


def test_an_anchor_may_stand_on_a_line_of_its_own(load):
    assert load("verify: &tests\n  pytest\nkeepGreen: *tests\n").keep_green == ("pytest",)


@given(st.lists(st.text("abc/.", min_size=1, max_size=90), min_size=1, max_size=9))
def test_a_command_that_a_program_has_wrapped_is_read_whole(words):
    job = {"verify": [" ".join(["pytest", *words])]}
    assert read_value(yaml.safe_dump(job), "the job") == job


@pytest.mark.parametrize("content", ["", "# Later\n", "---\n", "limits:\nverify:\ndiff: {allow: }"])
def test_empty_files_and_sections_leave_the_defaults(load, content):
    assert load(content).model_dump() == Job().model_dump()


def test_later_layers_win_key_by_key(load, home):
    (home / "config.yml").write_text("limits: {usd: 1, turns: 7}\nattempts: 5\n")
    job = load("limits: {usd: 2}\n")
    assert (job.limits.usd, job.limits.turns, job.attempts) == (2, 7, 5)
    assert job_from([home_config(), parse_assignment("limits.turns=9")]).limits.turns == 9


def test_paths_start_at_the_file_and_urls_are_left_alone(load, tmp_path):
    remotes = ("https://example.com/a.git", "git@example.com:a/b.git")
    job = load(f"repos: [billing, '{remotes[0]}', '{remotes[1]}']\nattach: ci.log\n")
    assert job.repos == (str(tmp_path / "billing"), *remotes)
    assert job.attach == (str(tmp_path / "ci.log"),)


def test_anchors_and_merges_work(load):
    job = load(
        "models:\n  a/x: &big {contextWindow: 9, vision: yes}\n  a/y: {<<: *big, vision: no}"
    )
    assert (job.models["a/y"].context_window, job.models["a/y"].vision) == (9, False)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("task: x\nverfy: y\n", r"line 2: `verfy` is not a setting: did you mean `verify`\?"),
        ("task: x\nlimits:\n  trns: 1\n", "line 3: `limits.trns` .* `turns`"),
        ("keep_green: x\n", "did you mean `keepGreen`"),
        ("models: {a/b: {contextWindw: 1}}\n", "did you mean `contextWindow`"),
        ("zzz: 1\n", "choose from name, task"),
        ("task: x\nattempts: many\n", "line 2: `attempts` should be a valid integer"),
        ("limits: {usd: -1}\n", "`limits.usd` should be greater than 0"),
        ("limits: {usd: nan}\n", "`limits.usd` should be a finite number"),
        ("limits: 5\n", "group of settings"),
        ("task: x\nverify: ! git grep -q utcnow\n", "line 2: YAML reads a leading `!`"),
        ("verify:\n  - echo a: b\n", "line 2: .*put the text in quotes"),
        ("task: Fix this: now\n", "line 1: not valid YAML"),
        ("limits:\n\tusd: 1\n", "line 2: not valid YAML.*spaces"),
        ("verify: a\nverify: b\n", "line 2: `verify` is given twice"),
        ("name: a\ntask: Fix issue #12 in the parser\n", "line 2: YAML reads `#12` as a comment"),
        ("task:\n  - Fix the café\n    of issue #12\n".encode("utf-16"), "line 3: .*`#12`"),
        ("```yaml\ntask: x\n```\n", "line 1: this is a code fence"),
        ("name:\xa0a\ntask: x\n", "line 1: a no-break space"),
        ("verify: |\n  ! grep -q x f\n  pytest\n", "line 1: `verify` has a line with `!`"),
        ("keepGreen: |\n  cd web && npm test\n  pytest\n", "whose failure bash would ignore"),
        ("limits: {usd:5}\n", "line 1: `usd:5` has no value"),
        ("limits: {tokens: 1,000}\n", "`000` has no value"),
        ("diff: {protect: LICENSE, NOTICE}\n", "`NOTICE` has no value"),
        ("diff:\n  protect: LICENSE, NOTICE\n", "line 2: .*one name with a comma"),
        ("diff:\n  protect:\n    LICENSE\n    NOTICE\n", "line 4: YAML joins"),
        ("verify:\n  - pytest\n    - ruff check\n", "line 3: YAML joins"),
        ("verify:\n  ruff check &&\n  mypy\n  pytest\n", "line 4: YAML joins"),
        ("verify: '! git grep -q x \u2014 src'\n", "em dash"),
        ("verify: 'echo a; ! grep \u2018x\u2019 f'\n", "left single quotation mark"),
        ("env: [MODE=test]\n", "names only"),
        ("diff: {protect: [“LICENSE”]}\n", "curly quotes"),
        ("name: a\ntask: “Fix: it”\n", "line 2: .*curly quotes"),
        ("verify: '! grep -q “utcnow” f'\n", "left double quotation mark"),
        ("neededIf: git grep \u2013q x\n", "en dash"),
        ("verify: \"! grep -q '\\bx\\b' f\"\n", "backspace: use single quotes"),
        ("verify: \"grep 'a\\.b' f\"\n", "backslash in single quotes"),
        ("verify: [ -f x ]\n", "this is no command"),
        ("task: Paint it #fff all over\n", "`#fff` as a comment"),
        ("task:Fix\nverify: a\n", "line 1: .*space"),
        ("task: x\n---\n", "line 2: .*delete this `---`"),
        ("forges:\n  kind: gitea\n", "`forges` should be a list"),
        ("repos: ~no-such-user/billing\n", "home of an unknown user"),
        ("- task\n", "does not hold settings"),
        ("task: café".encode("latin-1"), "save it as UTF-8"),
        pytest.param("a: " + "[" * 50 + "]" * 50, "more than 20 levels", id="deep"),
        ("a: &a [*a]", "more than 20 levels"),
        pytest.param(ALIAS_BOMB, "over 100,000 values", id="alias bomb"),
        pytest.param("#" * 1_000_001, "larger than the limit of 1 MB", id="large"),
    ],
)
def test_a_fault_is_named_with_its_place(load, content, message):
    with pytest.raises(BadInput, match=message):
        load(content)


@pytest.mark.parametrize(
    ("assignment", "values"),
    [
        ("verify=! grep -q 'a: b' x", {"verify": "! grep -q 'a: b' x"}),
        ("verify=[ -f x ]", {"verify": "[ -f x ]"}),
        ("verify=[a, b]", {"verify": ["a", "b"]}),
        (
            "models.openai/gpt-5.2.price.input=1",
            {"models": {"openai/gpt-5.2": {"price": {"input": "1"}}}},
        ),
        ("models.a/b.1={vision: no}", {"models": {"a/b.1": {"vision": "no"}}}),
    ],
)
def test_an_assignment_is_read_as_typed(assignment, values):
    assert parse_assignment(assignment).values == values


def test_a_bad_assignment_is_named():
    with pytest.raises(BadInput, match=r"--set limits\.us: .*did you mean `usd`"):
        job_from([parse_assignment("limits.us=3")])
    with pytest.raises(BadInput, match="KEY=VALUE"):
        parse_assignment("limits.usd")
