"""The handle that tasks pass around: a session's log, and the live things that serve it."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cache, cached_property
from typing import Any

from nightloom.agent.backoff import Backoff
from nightloom.agent.equipment import Addition, Equipment
from nightloom.agent.preflight import secrets_for
from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.config.loading import job_from
from nightloom.outcomes import Outcome
from nightloom.providers.catalogue import Catalogue
from nightloom.providers.client import ModelClient
from nightloom.providers.messages import Preamble
from nightloom.providers.model import Model
from nightloom.providers.raw_events import RawEventBuffer
from nightloom.records import Json
from nightloom.secrets import Secrets
from nightloom.session.excerpts import one_line
from nightloom.session.log import SessionLog
from nightloom.session.progress import stored_settings
from nightloom.session.result import Result, current_model, result_of
from nightloom.session.spend import Spend
from nightloom.shell.shell import Shell
from nightloom.stopping import StopSignal
from nightloom.tools.base import Tool
from nightloom.workspace.source import Source
from nightloom.workspace.workspace import Workspace

NOTE_CHARS = 500


class Session:
    """Nothing here outlives the process: a new handle on the same log carries on the same."""

    # Set by `prepare_checkout`.
    workspace: Workspace
    shell: Shell

    def __init__(self, log: SessionLog, *local_settings: Document) -> None:
        self.id = log.session
        self.log = log
        self.resources = ExitStack()
        """Closed when this process lets go of the session."""

        # Settings, and what follows from them.
        self._local_settings = local_settings
        self.secrets = Secrets()
        """Shared with the log, the shell and the workspace. It only ever grows."""
        log.mask = self.secrets.mask
        self.source_at = cache(Source.parse)
        """A local repository takes five git commands to inspect."""
        self._additions: dict[str, Addition] = {}
        self.reload_settings()

        # Talking to the provider.
        self.backoff = Backoff()
        self.raw_events = RawEventBuffer()
        self.spending_guards: list[Callable[[], None]] = []
        """Each is called before a paid request, and raises to forbid it."""
        self.unmasked_arguments: dict[str, Json] = {}
        """By call id. A call runs as the model wrote it, though the log holds it masked."""

        # How far this process has come, in order.
        self.is_claimed = False
        self.preparing: Future[Any] | None = None
        """Set when the checkout is being prepared ahead of the flow."""
        self.has_checkout = False
        self.is_publishing = False
        """The work is done, so the time limit no longer applies."""
        self.unstored_end: tuple[Outcome, str] | None = None
        """How it ended, when the log could not be told."""

        # Being watched, and stopped.
        self.activity = "starting"
        self.listeners: list[Callable[[str], None]] = []
        self.stop = StopSignal()
        self.git_stop = StopSignal()
        """Apart from `stop`, because a stopped session still saves its files."""

    def reload_settings(self) -> None:
        self.job = self.job_with()
        self.catalogue = Catalogue(self.job)
        self.secrets.include(secrets_for(self.job))
        self._equipment = Equipment(self.log, self.job, self._additions)

    def job_with(self, *changes: Document) -> Job:
        """This machine's settings supply the secrets that the log never holds."""
        layers = [
            Document(f"session {self.id}", settings) for settings in stored_settings(self.log)
        ]
        return job_from([*self._local_settings, *layers, *changes])

    @property
    def source(self) -> Source:
        return self.source_at(self.job.repos[0])

    @property
    def model_name(self) -> str:
        return current_model(self.log)

    @property
    def model(self) -> Model:
        return self.catalogue.resolve(self.model_name)

    @property
    def small_model(self) -> Model:
        """For summaries and memories."""
        return self.catalogue.resolve(self.job.model_roles.smol or self.model_name)

    @property
    def spend(self) -> Spend:
        return self.log.view(Spend)

    @property
    def usd_left(self) -> float:
        return self.job.limits.usd - self.spend.cost_usd

    @cached_property
    def client(self) -> ModelClient:
        client = ModelClient(self.stop, self.raw_events, self.job.retry.idle_seconds)
        self.resources.callback(client.close)
        return client

    @property
    def tools(self) -> dict[str, Tool[Any]]:
        return self._equipment.tools

    @property
    def preamble(self) -> Preamble:
        return self._equipment.preamble

    def equip(self, source: str, tools: Iterable[Tool[Any]] = (), prompt: str = "") -> None:
        """Replace, together, the tools and the system prompt text that `source` adds."""
        self._additions = self._additions | {source: Addition(tuple(tools), prompt)}
        self._equipment = Equipment(self.log, self.job, self._additions)

    def result(self) -> Result:
        return result_of(self.log, self.unstored_end)

    def note(self, line: str) -> None:
        """Tell whoever watches, in one line."""
        line = one_line(self.secrets.mask(line), NOTE_CHARS)
        for listener in self.listeners:
            listener(line)
