"""Each real server does the thing that other tests rely on it for."""

import json

import httpx
import pytest

from nightloom.store import open_store
from tests.support.repos import git, make_repo

pytestmark = pytest.mark.services


def client(url, token):
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120)


def test_the_s3_store_lets_only_the_first_writer_create_a_key(s3_store):
    store = open_store()
    assert store.location == s3_store
    assert [store.create("key", b"first"), store.create("key", b"second")] == [True, False]
    assert store.read("key") == b"first"


def test_a_new_database_can_measure_vectors(postgres):
    sql = "create extension vector; select '[0,0]'::vector <-> '[3,4]'"
    assert postgres.query(sql, postgres.create_database()) == "5"


def test_prefect_keeps_flows_in_postgres_and_serves_its_ui(prefect_on_postgres, postgres):
    server = prefect_on_postgres
    httpx.post(f"{server.api_url}/flows/", json={"name": "probe"}).raise_for_status()
    assert "probe" in postgres.query("select name from flow", server.database_url).split()
    assert "<title>Prefect" in httpx.get(server.url, follow_redirects=True).text


def test_gitea_serves_a_repository_that_was_pushed_to_it(gitea, tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.txt": "a"})
    url = gitea.create_repository(source=repo)
    assert git(repo, "ls-remote", url, "main").split()[0] == git(repo, "rev-parse", "HEAD")


def test_hindsight_recalls_by_meaning_and_wants_its_token(hindsight):
    facts = ["Invoices are stored in PostgreSQL.", "The office cat sleeps on the printer."]
    with client(f"{hindsight.url}/v1/default/banks/probe", hindsight.token) as bank:
        items = [{"content": fact} for fact in facts]
        bank.post("/memories", json={"items": items}).raise_for_status()
        found = bank.post("/memories/recall", json={"query": "Which database holds bills?"})
    assert "PostgreSQL" in found.json()["results"][0]["text"]
    assert httpx.post(found.url, json={"query": "bills"}).status_code == 401


def test_the_small_model_calls_a_tool(llama_server):
    names = ["path", "old", "new"]
    properties = {name: {"type": "string"} for name in names}
    parameters = {"type": "object", "properties": properties, "required": names}
    edit = {"name": "edit", "description": "Replace text in a file.", "parameters": parameters}
    prompt = "File a.py contains: x = 1\nUse the edit tool to change x = 1 to x = 2 in a.py."
    request = {
        "messages": [{"role": "user", "content": prompt}],
        "tools": [{"type": "function", "function": edit}],
        "max_tokens": 200,
    }
    with client(llama_server.url, llama_server.key) as llama:
        reply = llama.post("/v1/chat/completions", json=request).raise_for_status().json()
    call = reply["choices"][0]["message"]["tool_calls"][0]["function"]
    assert (call["name"], set(json.loads(call["arguments"]))) == ("edit", set(names))
