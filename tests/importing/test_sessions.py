"""The files in files/agent/sessions were written by oh-my-pi 18.2.3, with a scripted model."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightloom.importing.session_file import read_session
from nightloom.scripted import bash, say
from nightloom.session.entries.conversation import Prompt, ToolResult
from nightloom.session.views import context_view
from tests.support.repos import commit_files, git
from tests.support.runs import MODEL

SESSIONS = Path(__file__).parent / "files/agent/sessions/-billing"
TOKEN = "ghp_" + "q7Zp4LmX92vbTk" * 3


@pytest.fixture
def take(cli, repo, tmp_path):
    """Import a recorded session by name, or a list of lines."""

    def call(session, *flags):
        if isinstance(session, list):
            lines = (line if isinstance(line, str) else json.dumps(line) for line in session)
            (tmp_path / "made.jsonl").write_text("\n".join(lines))
        file = tmp_path / "made.jsonl" if isinstance(session, list) else SESSIONS / session
        return cli("import", file, "--repo", repo, "--model", MODEL, "--json", *flags)

    return call


@pytest.fixture
def resume(prefect_api, cli, play):
    def call(imported, *flags, steps=()):
        turns = imported.json["turns"]
        provider = play([*[say("Earlier.")] * turns, *steps, say("Done.")])
        done = cli("resume", imported.session, "--json", *flags)
        done.provider = provider
        return done

    return call


def recorded(name):
    return [json.loads(line) for line in (SESSIONS / name).read_text().splitlines()]


def chain(*entries):
    """A session of version 3. An entry is a prompt, a message, or any other line."""
    lines = [{"type": "session", "version": 3, "id": "s", "cwd": "/example/billing"}]
    for number, entry in enumerate(entries):
        entry = {"role": "user", "content": entry} if isinstance(entry, str) else entry
        entry = {"type": "message", "message": entry} if "role" in entry else entry
        lines.append({"id": str(number), "parentId": str(number - 1) if number else None} | entry)
    return lines


def calling(call_id, **more):
    block = {"type": "toolCall", "id": call_id, "name": "bash", "arguments": {"command": "ls"}}
    return {"role": "assistant", "content": [block]} | more


def answer(call_id, text):
    return {"role": "toolResult", "toolCallId": call_id, "content": text}


def seen(done):
    return "\n".join(entry.model_dump_json() for entry in context_view(done.log.entries))


def test_work_from_the_keyboard_is_carried_on_with_its_files(take, resume, repo, cli, tmp_path):
    commit_files(repo, {".gitignore": ".env\n"})
    files = {"app.py": "RATE = 2\n", "NOTES.md": "Doubled.\n", ".env": "X=1", "key.txt": TOKEN}
    for name, text in files.items():
        (repo / name).write_text(text)
    (repo / "LICENSE").unlink()
    status = git(repo, "status", "--porcelain")

    imported = take("plain.jsonl", "--verify", "grep -q Tested NOTES.md", "--set", "limits.turns=2")
    assert git(repo, "status", "--porcelain") == status
    git(repo, "stash", "-u")
    done = resume(imported, "--say", "Test it.", steps=[bash("echo Tested >> NOTES.md")])

    assert imported.json["filesChanged"] == ["LICENSE", "NOTES.md", "app.py"]
    assert "key.txt is left out" in imported.err
    assert (done.outcome, done.json["filesChanged"]) == ("verified", imported.json["filesChanged"])
    assert git(repo, "show", f"{done.json['branch']}:NOTES.md") == "Doubled.\nTested"
    first = done.requests[0]
    assert first.images == 2 and first.last_prompt == "Test it."
    assert "Now write NOTES.md." in first.text and "1:RATE = 1" in first.text
    assert "The notes are written." in cli("show", done.session).out
    assert cli("report", done.session, "--output", tmp_path / "report.html").code == 0


@pytest.mark.parametrize(
    "model", [MODEL, "openai/gpt-5", "openai-responses/gpt-5", "gemini/gemini-3.8-flash"]
)
@pytest.mark.services
def test_a_call_that_was_cut_short_is_answered_and_never_run(take, resume, repo, model):
    (repo / "app.py").write_text("RATE = 2\n")
    done = resume(take("killed.jsonl"), "--set", f"model={model}")

    assert (done.outcome, done.json["filesChanged"]) == ("unverified", ["app.py"])
    assert "No result was recorded" in done.requests[0].last_result


def test_a_summary_replaces_what_it_covers_but_the_task_stays(take):
    done = take("soft.jsonl")

    assert "three listings were read" in seen(done) and "Set the rate to 2," in seen(done)
    assert "Listing 5" not in seen(done) and "Listing 6" in seen(done)
    assert any("4599" in result.text for result in done.log.every(ToolResult))


def test_frames_give_way_to_the_original_messages(take):
    context = seen(take("snapcompact.jsonl"))

    assert "Listing 1" in context and "a guide to the archive" not in context
    assert "[folded, 603 lines" in context and r"\n1598\n" not in context


def test_version_1_has_no_ids_and_counts_entries(take):
    lines = recorded("soft.jsonl")[1:]
    index_of = {line["id"]: index for index, line in enumerate(lines)}
    for line in lines:
        if line["type"] == "compaction":
            line["firstKeptEntryIndex"] = index_of[line.pop("firstKeptEntryId")]
        for key in ("id", "parentId", "version"):
            line.pop(key, None)
    context = seen(take(lines))

    assert "Listing 5" not in context and "Listing 6" in context


def test_only_the_latest_branch_since_a_clear_is_taken(take):
    lines = chain(
        "cleared",
        {"type": "reset_boundary"},
        "the task",
        "abandoned",
        {"type": "branch_summary", "summary": "a dead end", "parentId": "2"},
        calling("a", stopReason="aborted"),
        answer("a", "aborted output"),
        {"role": "bashExecution", "command": "make", "output": "make's output", "exitCode": 2},
        {"role": "bashExecution", "command": "private", "excludeFromContext": True},
        {"role": "fileMention", "files": [{"path": "a.py", "content": "mentioned"}]},
        {"role": "hookMessage", "content": "from a hook"},
        {"type": "custom_message", "content": "from an extension"},
    )
    done = take(lines)

    assert done.log.start.job["task"] == ["the task"]
    for words in ("a dead end", "make's output", "mentioned", "from a hook", "from an extension"):
        assert words in seen(done)
    assert not re.search("cleared|abandoned|aborted|private", seen(done))


def test_awkward_content_is_made_fit_to_store_and_send(take, resume):
    long = "".join(f"line {number}\n" for number in range(9000))
    lines = chain(
        f"Use {TOKEN} \ud83d",
        calling("call_1|fc.1"),
        "typed meanwhile",
        answer("call_1|fc.1", long),
        calling("call_1|fc.1"),
        answer("call_1|fc.1", "second"),
        "pasted " * 5000,
    )
    imported = take(lines)
    done = resume(imported)

    first, second = imported.log.every(ToolResult)
    assert imported.log.blob(first.whole).decode() == long.strip() and second.text == "second"
    assert f"all of entry {first.id}" in first.text
    assert [prompt.origin for prompt in imported.log.every(Prompt)][:3] == ["task", "say", "notice"]
    assert done.outcome == "no-change" and TOKEN not in seen(done)


def test_damage_is_reported_and_loses_nothing_else(take):
    lines = recorded("plain.jsonl")
    broken = next(n for n, line in enumerate(lines) if "1:RATE" in json.dumps(line))
    lines[broken] = json.dumps(lines[broken])[:80]
    done = take([*lines, "[]", '{"type": "message", "mess'])

    problems = "\n".join(done.json["problems"])
    assert f"line {broken + 1} is malformed" in problems and "image that cannot be" in problems
    assert problems.count("malformed") == 3
    assert done.json["turns"] == 6 and "Set the rate to 2." in seen(done)


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from([*"abcde", None])), min_size=1))
def test_any_tree_gives_a_branch_in_order_that_ends_at_the_last_line(tmp_path_factory, links):
    file = tmp_path_factory.getbasetemp() / "tree.jsonl"
    lines = chain(*({"type": "label", "id": own, "parentId": parent} for own, parent in links))
    file.write_text("\n".join(map(json.dumps, lines)))
    numbers = [line.number for line in read_session(file).branch]

    assert numbers == sorted(set(numbers)) and numbers[-1] == len(lines)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([""], "does not start as a session"),
        (chain("task")[1:], "does not start as a session"),
        (chain(), "has no prompt"),
        ([{"type": "session", "version": 4}], "upgrade Nightloom"),
    ],
)
def test_a_file_that_is_no_usable_session_is_refused(take, lines, words):
    done = take(lines)

    assert done.code == 2 and words in done.json["message"]


def test_a_missing_checkout_or_a_taken_name_is_refused(take, cli):
    assert "--repo" in cli("import", SESSIONS / "plain.jsonl").err
    assert take("plain.jsonl", "--session", "night").code == 0
    assert "already" in take("plain.jsonl", "--session", "night").err


def test_the_commands_in_the_manual_run(prefect_api, cli, play, repo, tmp_path, monkeypatch):
    agent = shutil.copytree(SESSIONS.parents[1], tmp_path / ".omp/agent")
    text = (SESSIONS / "plain.jsonl").read_text().replace("/example/billing", str(repo))
    (agent / "sessions/-billing/SESSION.jsonl").write_text(text)
    provider = play([*[say("Earlier.")] * 6, bash("touch CHANGES.md"), say("Done.")])
    (agent / "config.yml").write_text("modelRoles: {default: ref/claude-sonnet-4-5}")
    models, url = agent / "models.yml", provider.environment["ANTHROPIC_BASE_URL"]
    models.write_text(models.read_text().replace("http://127.0.0.1:9", url))
    monkeypatch.setenv("REF_API_KEY", provider.environment["ANTHROPIC_API_KEY"])
    page = (Path(__file__).parents[2] / "docs/oh-my-pi.md").read_text().replace("~", str(tmp_path))

    commands = re.findall(r"^nightloom (.*)", page, re.MULTILINE)
    runs = [cli(*shlex.split(command)) for command in commands]
    assert [done.code for done in runs] == [0, 0, 0] and "verified" in runs[-1].out
