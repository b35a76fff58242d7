"""Nightloom beside oh-my-pi and Pydantic AI on Prefect, in one run."""

import json
import os
import shlex
import statistics
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import MODEL, MODEL_ID, NIGHTLOOM, Bench, Row

DRAW_OURS = """
import json, sys, time
from pathlib import Path
from nightloom.config.job import Job
from nightloom.context.frames import draw, paginate, shape_for
from nightloom.providers.catalogue import Catalogue

text, model = Path(sys.argv[1]).read_text(), Catalogue(Job()).resolve(sys.argv[2])
began, shape = time.process_time(), shape_for(model)
sizes = [len(draw(page, shape).data) for page in paginate(text, shape)]
print(json.dumps([time.process_time() - began, sizes]))
"""
DRAW_THEIRS = """
const [library, file, api, id] = process.argv.slice(2);
const { renderMany } = await import(library);
const text = await Bun.file(file).text();
const began = process.cpuUsage();
const frames = await renderMany(text, { model: { api, id } });
const used = process.cpuUsage(began);
const sizes = frames.map((frame) => Buffer.from(frame.data, "base64").length);
console.log(JSON.stringify([(used.user + used.system) / 1e6, sizes]));
"""
OURS = f"{shlex.join(NIGHTLOOM)} run {{task}} --model {MODEL} --context-window {{window}}"
READERS = {
    MODEL: ("anthropic-messages", MODEL_ID),
    "anthropic/claude-opus-4-7": ("anthropic-messages", "claude-opus-4-7"),
    "openai-responses/gpt-5.4": ("openai-responses", "gpt-5.4"),
    "gemini/gemini-3-pro-preview": ("google-generative-ai", "gemini-3-pro-preview"),
}


def frames(bench: Bench) -> Iterator[Row]:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source, script = bench.new_path("source"), bench.folder / "draw.ts"
    source.write_text("".join(module.read_text() for module in modules)[:1_000_000])
    script.write_text(DRAW_THEIRS)
    for name, reader in READERS.items():
        commands = {"Nightloom": [sys.executable, "-c", DRAW_OURS, source, name]}
        if bench.peers:
            installed = bench.peers / "node_modules"
            library = installed / "@oh-my-pi/snapcompact/src/index.ts"
            commands["oh-my-pi"] = [installed / ".bin/bun", script, library, source, *reader]
        for agent, command in commands.items():
            runs = [json.loads(bench.run(command, bench.environment()).output) for _ in range(5)]
            yield {
                "Model": reader[1],
                "Renderer": agent,
                "CPU s": statistics.median(seconds for seconds, _ in runs),
                "Frames": len(sizes := runs[0][1]),
                "KB a frame": statistics.mean(sizes) / 1000,
            }


def side_by_side(bench: Bench) -> Iterator[Row]:
    # Pydantic AI cannot compact, so it needs a window that holds the whole job.
    peers = {"oh-my-pi": ["omp"], "Pydantic AI": ["pydantic-ai", "--window=1000000"]}
    if bench.peers:
        yield from _refereed(bench, {"Nightloom": [OURS], **peers})


def flatness(bench: Bench) -> Iterator[Row]:
    unlimited = f"{OURS} --set limits.turns=4000 --set limits.usd=1000"
    yield from _refereed(bench, {"Nightloom": [unlimited, "--turns=3000"]})


def _refereed(bench: Bench, agents: dict[str, list[str]]) -> Iterator[Row]:
    """Three seeds. Each agent keeps its home, so its first start is cold and the others warm."""
    if not bench.referee:
        return
    compare, environment = [sys.executable, bench.referee / "compare.py"], bench.environment()
    if bench.peers:
        programs = (str(bench.peers / folder) for folder in ("bin", "node_modules/.bin"))
        environment["PATH"] = os.pathsep.join([*programs, environment["PATH"]])
    homes = {agent: bench.new_path("home") for agent in agents}
    for seed in range(bench.seed, bench.seed + 3):
        for agent, arguments in agents.items():
            command = [*compare, *arguments, f"--seed={seed}", f"--home={homes[agent]}"]
            report = json.loads(bench.run(command, environment).output)
            yield {
                "Seed": seed,
                "Agent": agent,
                "Finished": "yes" if report["jobs_finished"] and not report["exit"] else "no",
                "Rejected": report["rejected"],
                "Bill": report["cost_units"],
                "Fewest whole results": report["fewest_whole_results"],
                "Gap, ms": report["gap_ms"],
                "First 20": report["gap_ms_first_20"],
                "Last 20": report["gap_ms_last_20"],
                "First request, s": report["start_s"],
                "Peak MB": report["peak_mb"],
            }
