"""What each feature adds to a turn, and what folding takes off the bill."""

from collections.abc import Iterator

from benchmarks.bench import MODEL_ID, NIGHTLOOM, Bench, Row, gap_ms, scripted
from benchmarks.workload import make_script
from tests.support.hindsight_stand_in import StandIn
from tests.support.services.hindsight import running_hindsight

OTHER_APIS = ("openai", "openai-responses", "gemini")
LIKE_CLAUDE = {
    "contextWindow": 200_000,
    "vision": True,
    "price": {"input": 3, "output": 15, "cacheRead": 0.3},
}


def gaps(bench: Bench) -> Iterator[Row]:
    server = bench.enter_context(running_hindsight(bench.postgres))
    for case, settings in {
        "Defaults": {},
        "No folding": {"fold": {"enabled": False}},
        "No sandbox": {"sandbox": {"mode": "none"}},
        "Local memory": {"memory": {"backend": "local"}},
        "Hindsight, stand-in": _remembering(bench.enter_context(StandIn()).url),
        **{
            api: {"model": f"{api}/{MODEL_ID}", "models": {MODEL_ID: LIKE_CLAUDE}}
            for api in OTHER_APIS
        },
        # Last, because the server goes on working after the run.
        "Hindsight, real": _remembering(server.url, apiToken=server.token),
    }.items():
        row: Row = {"Case": case}
        for turns in (30, 300):
            with scripted(make_script(bench.repo, turns, bench.seed)) as provider:
                environment = bench.environment() | provider.environment
                bench.run([*NIGHTLOOM, "run", "--job", bench.job(**settings)], environment)
            row |= {
                f"Gap, {turns} turns, ms": gap_ms(provider),
                f"Bill, {turns} turns": provider.cost_units,
            }
        yield row


def _remembering(url: str, **settings: str) -> Row:
    return {"memory": {"backend": "hindsight"}, "hindsight": {"apiUrl": url, **settings}}
