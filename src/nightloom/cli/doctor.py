"""`doctor`: try each part for real, and say how to mend the ones that fail."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from nightloom.agent.added_tools import equip
from nightloom.agent.checkout import prepare_checkout
from nightloom.agent.preflight import require_usable, secrets_for
from nightloom.agent.session import Session
from nightloom.cli.options import AsJson, Assignments
from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.config.loading import (
    home_config,
    job_from,
    parse_assignment,
    read_settings,
    storable_settings,
)
from nightloom.embedded import prefect_server
from nightloom.errors import BadInput, NightloomError, StoreError
from nightloom.figures import counted
from nightloom.forge.access import servers_in_use, try_server
from nightloom.home import home_folder
from nightloom.memory.backends import check_memory
from nightloom.providers.catalogue import Catalogue
from nightloom.providers.client import ModelClient
from nightloom.providers.messages import Preamble, Request, UserMessage
from nightloom.providers.raw_events import RawEventBuffer
from nightloom.session.entries.lifecycle import Start
from nightloom.session.excerpts import one_line
from nightloom.session.folders import working_folder
from nightloom.session.log import SessionLog
from nightloom.shell.shell import Shell
from nightloom.stopping import StopSignal
from nightloom.store import open_store, require_exclusive_creation
from nightloom.store.folder import FolderStore
from nightloom.workspace.git import Git

PATIENCE_SECONDS = 60


def doctor(
    *,
    job: Path | None = None,
    model: str | None = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> int:
    """Try the model, store, Prefect, sandbox, forge and memory. Each model is asked for one word.

    Parameters
    ----------
    job
        Try the settings of this job file too, with its MCP servers and Python tools.
    model
        PROVIDER/ID. The default depends on which API key is set.
    """
    files = [read_settings(job)] if job else []
    flags = Document("the command line", {"model": model} if model else {})
    settings = job_from([home_config(), *files, flags, *map(parse_assignment, assignments or [])])
    console, findings, exit_code = Console(stderr=as_json, soft_wrap=True), [], 0
    for part, trial in _trials(settings):
        try:
            is_well, message = True, trial()
        except NightloomError as error:
            is_well, message = False, str(error)
            exit_code = exit_code or error.outcome.exit_code
        message = one_line(secrets_for(settings).mask(message), 500)
        mark = ("ok    ", "green") if is_well else ("FAILED", "bold red")
        console.print(Text.assemble(mark, f"  {part:<8} ", message))
        findings.append({"part": part, "ok": is_well, "message": message})
    if as_json:
        print(json.dumps(findings, indent=2))
    return exit_code


def _trials(job: Job) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "git", lambda: Git.isolated(Path.cwd()).text("--version")
    yield "model", partial(_try_model, job, None)
    roles = job.model_roles
    for name in dict.fromkeys(filter(None, (roles.smol, roles.slow, *job.retry.fallback_models))):
        yield "model", partial(_try_model, job, name)
    yield "store", _try_store
    yield "prefect", _try_prefect
    yield "sandbox", partial(_try_sandbox, job)
    for server in servers_in_use(job):
        yield "forge", partial(try_server, server)
    if job.uses_forge and not servers_in_use(job):
        yield "forge", _no_forge
    if job.tools or job.mcp_servers:
        yield "tools", partial(_try_tools, job)
    yield "memory", lambda: check_memory(job, open_store())


def _try_model(job: Job, name: str | None) -> str:
    model = Catalogue(job).resolve(name) if name else require_usable(job)
    question = UserMessage(("Reply with the word: ready",))
    request = Request(Preamble("Be brief."), (question,), min(model.max_tokens, 2048))
    with closing(ModelClient(StopSignal(), RawEventBuffer(), PATIENCE_SECONDS)) as client:
        client.complete(model, request)
    price = (
        f"${model.price.input:g} / ${model.price.output:g} a million" if model.price else "no price"
    )
    return f"{model.name} answers ({model.context_window:,} tokens, {price})"


def _no_forge() -> str:
    raise BadInput("There is no forge token: set GITHUB_TOKEN or GITLAB_TOKEN, or see `forges`.")


def _try_store() -> str:
    store, key = open_store(), f"doctor/{uuid.uuid4().hex}"
    require_exclusive_creation(store)
    store.write(key, b"well")
    is_intact = store.read(key) == b"well" and key in [item.key for item in store.scan("doctor")]
    store.delete([key])
    if not is_intact:
        raise StoreError(f"{store.location} does not return what was written: use another store.")
    return f"{store.location} reads, writes, lists, deletes and honours conditional writes"


def _try_prefect() -> str:
    with prefect_server() as server:
        server.wait_until_ready()
        return f"{server.ui_url} answers" if server.ui_url else "the embedded server starts"


def _try_tools(job: Job) -> str:
    """As a run starts them, but in a session that is not kept, on an empty repository."""
    wanted = {"tools", "toolsFolder", "mcpServers", "sandbox"}
    settings = {key: value for key, value in storable_settings(job).items() if key in wanted}
    with working_folder("doctor") as folder:
        (repo := folder / "empty").mkdir()
        git = Git.isolated(repo)
        git.run("init", "-q")
        author = ("-c", "user.name=Doctor", "-c", "user.email=doctor@example.com")
        git.run(*author, "commit", "-qm", "Start", "--allow-empty")
        settings["repos"] = [str(repo)]
        log = SessionLog(FolderStore(folder / "store"), "doctor")
        log.append(Start(session=log.session, repo=str(repo), model="", job=settings))
        session = Session(log)
        with session.resources:
            prepare_checkout(session)
            names = [tool.name for tool in equip(session)]
    return f"{counted(len(names), 'tool')}: {', '.join(names) or 'all are switched off'}"


def _try_sandbox(job: Job) -> str:
    with working_folder("doctor") as folder:
        (inside := folder / "checkout").mkdir()
        (folder / "private").write_text("private")
        shell = Shell(
            scratch=folder / "scratch",
            settings=job.sandbox,
            variables=job.env,
            secrets=secrets_for(job),
            stop=StopSignal(),
            hidden=[home_folder()],
        )
        with closing(shell):
            command = "touch made; cat ../private"
            done = shell.run(command, cwd=inside, seconds=PATIENCE_SECONDS)
        if not (inside / "made").exists():
            raise NightloomError(
                f"A command cannot write in its checkout ({done.output}): check `sandbox`."
            )
        if job.sandbox.mode == "none":
            return "off, as `sandbox.mode` says: commands have all your rights"
        if done.exit_code == 0:
            raise NightloomError(
                f"A command can read {home_folder()}: take that folder out of `sandbox.read`."
            )
    return f"{shell.description}: a command writes in its checkout and cannot read the home"
