"""Made-up secrets reach no model, store, dashboard or terminal."""

import gzip
import json
import subprocess

from prefect import get_client

from nightloom.scripted import ScriptedProvider, bash, call, say
from nightloom.secrets import MASK
from nightloom.session.progress import checkpoints_in
from nightloom.store import open_store
from tests.support.dashboard import flow_run_of, task_runs_of
from tests.support.repos import commit_files, git

DONE = say("Done.")
HIDDEN = {
    "GITHUB_TOKEN": "forge-marker-7Hq2LmX9vB4",
    "AWS_SECRET_ACCESS_KEY": "aws-marker-Zk83nWp01Rt",
    "SERVICE_ACCOUNT": json.dumps({"private_key": "nested-marker-Yy5Tc7Ju2"}),
}
PERMITTED = "permitted-marker-Qe4Vs8Nd6"
TOKEN = "ghp_" + "Ab1Cd2Ef3Gh4" * 3


def everything_kept(done, cli, folder):
    """The store with its packs unpacked, Prefect's records, the requests and the terminal."""
    store = open_store()
    for item in store.scan("sessions") + store.scan("status"):
        data = store.read(item.key)
        yield (gzip.decompress(data) if item.key.endswith(".gz") else data).decode("latin-1")
    for turn in range(done.json["turns"] + 1):
        cli("checkout", done.session, folder / str(turn), "--turn", turn)
        dump = ["git", "cat-file", "--batch", "--batch-all-objects"]
        yield subprocess.check_output(dump, cwd=folder / str(turn)).decode("latin-1")
    yield from (task.model_dump_json() for task in task_runs_of(done.session, 3))
    yield flow_run_of(done.session).model_dump_json()
    with get_client(sync_client=True) as client:
        yield from (record.model_dump_json() for record in client.read_artifacts())
        logs = {"flow_run_id": {"any_": [str(flow_run_of(done.session).id)]}}
        yield client.request("POST", "/logs/filter", json={"logs": logs}).text
    yield from (json.dumps(request.body) for request in done.requests)
    yield done.out + done.err


def test_no_marker_leaves_the_machine_and_a_patch_with_one_is_blocked(
    run, cli, monkeypatch, tmp_path
):
    for name, value in (HIDDEN | {"INDEX_TOKEN": PERMITTED}).items():
        monkeypatch.setenv(name, value)
    script = [
        bash("env | rev | grep -c rekram; env"),
        bash("for n in $(seq 3000); do printf 'x%s' $INDEX_TOKEN; done"),
        bash("echo $INDEX_TOKEN > config.txt; echo fine > app.py; git add -A; git commit -qm Leak"),
        say(f"The token is {TOKEN}."),
    ]
    done = run(script, env="INDEX_TOKEN", attempts=1, task=f"Use {TOKEN} to fix it.")

    assert done.requests[1].last_result.splitlines()[0] == "1"
    assert (done.outcome, done.json["branch"]) == ("rule-broken", None)
    assert "config.txt" in done.json["message"]
    assert checkpoints_in(done.log.entries)[-1].withheld == ("config.txt",)
    kept = "\n".join(everything_kept(done, cli, tmp_path / "turns"))
    assert "+fine" in kept
    for fragment in ("-marker", "marker-", PERMITTED[-8:], TOKEN[4:], done.provider.key):
        assert fragment not in kept


def test_masking_never_corrupts_a_file(run, repo):
    commit_files(repo, {"fixture.py": f"TOKEN = '{TOKEN}'\nRATE = 1\n"})
    script = [
        call("read", path="fixture.py"),
        call("write", path="fixture.py", content=f"TOKEN = '{MASK}'\nRATE = 2\n"),
        call("edit", path="fixture.py", old="RATE = 1", new="RATE = 2"),
        DONE,
    ]
    done = run(script)
    assert TOKEN not in done.requests[1].text
    shown = git(repo, "show", f"{done.json['branch']}:fixture.py")
    assert shown == f"TOKEN = '{TOKEN}'\nRATE = 2"


def test_a_token_in_the_repository_s_url_is_shown_nowhere(run, cli, tmp_path):
    with ScriptedProvider([DONE]) as not_a_forge:
        url = not_a_forge.url.replace("//", "//robot:url-marker-Pw93Kd@") + "/acme/web.git"
        done = run([DONE], repos=[url])
    assert (done.code != 0, done.requests) == (True, [])
    assert "acme/web" in done.json["message"]
    stored = [open_store().read(item.key).decode() for item in open_store().scan("sessions")]
    run_record = flow_run_of(done.session).model_dump_json()
    assert "url-marker" not in "".join([*stored, run_record, done.out, done.err])


def test_a_secret_typed_into_a_command_is_refused_rather_than_stored(run):
    done = run([DONE], setup=f"pip install git+https://{TOKEN}@example.com/x.git")
    assert (done.code, "`setup` holds a secret" in done.err, TOKEN in done.err) == (2, True, False)
