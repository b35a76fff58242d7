"""The schema that config.yml and job files share."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from nightloom.config.context import CompactionSettings, ContextPromotion, FoldSettings
from nightloom.config.fleet import Rollout, Schedule
from nightloom.config.memory import HindsightSettings, LocalMemorySettings, MemorySettings
from nightloom.config.models import Effort, ModelRoles, ModelSettings, ProviderSettings, Retry
from nightloom.config.publish import FixSettings, ForgeSettings, PublishSettings
from nightloom.config.section import Name, NonBlank, OneOrMore, Section
from nightloom.config.tools import StorableServer

UNFAILING_LINE = re.compile(r"(! |(?!if |elif |while |until |[\s#]).* && )")
DECIDED_LATER = re.compile(r"\|\||(\\|&&|\||\{)\s*$")


def _as_checks(commands: tuple[str, ...]) -> tuple[str, ...]:
    """Even under `set -e`, bash carries on when `! a`, or the `a` of `a && b`, fails."""
    for command in commands:
        for line in command.partition("<<")[0].splitlines()[:-1]:
            if UNFAILING_LINE.match(line) and not DECIDED_LATER.search(line):
                raise ValueError(
                    "has a line with `!` or `&&` whose failure bash would ignore: "
                    "list it as a check of its own, or end it with `|| exit 1`"
                )
    return commands


Checks = Annotated[OneOrMore, AfterValidator(_as_checks)]


class DiffRules(Section):
    """What a patch may touch. Patterns are written as in .gitignore."""

    protect: OneOrMore = ()
    """Files that must not change, besides CI files and whatever defines the checks."""
    allow: OneOrMore = ()
    """Files for which the default protections are lifted."""
    max_files: PositiveInt | None = None
    """The most files that a patch may change."""


class Limits(Section):
    """Each spans all attempts at a session, with summaries and memory included."""

    usd: PositiveFloat = 10
    """Dollars for one session."""
    tokens: PositiveInt = 20_000_000
    """Input and output tokens. Unless set, it applies only to models with no known price."""
    turns: PositiveInt = 500
    """Model replies."""
    minutes: PositiveFloat = 120
    """Working time."""
    command_seconds: PositiveFloat = 600
    """Time for one command: the model's, `setup` or a check."""
    fleet_usd: PositiveFloat | None = None
    """Dollars shared by all repositories of a run."""


class SandboxSettings(Section):
    mode: Literal["auto", "none"] = "auto"
    """`none` runs commands with all the rights of the user."""
    network: bool = False
    """Whether the model's commands may reach other hosts. `setup` and checks always may."""
    read: OneOrMore = ()
    """More paths that commands may read."""
    write: OneOrMore = ()
    """More folders that commands may write."""


class Job(Section):
    """What to do, where, and how to tell that it worked."""

    name: Name | None = None
    """Names the job's branch, runs and deployment."""
    task: OneOrMore = ()
    """The prompt, or a list of prompts that run one after another."""
    repos: OneOrMore = ()
    """Paths or URLs of git repositories, or files that list them. Default: the current folder."""
    overrides: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Settings for some repositories, by the end of their path or URL: `web` or `acme/*`."""
    ref: NonBlank | None = None
    """The branch, tag or commit to start from. The default is the repository's HEAD."""
    attach: OneOrMore = ()
    """Text files, such as CI logs, that the model can search. Up to 50 MB each."""
    needed_if: NonBlank | None = None
    """A command: exit 0 means there is work to do, 1 skips the repository."""
    setup: OneOrMore = ()
    """Commands that install what the checks need."""
    verify: Checks = ()
    """Commands that must pass afterwards."""
    keep_green: Checks = ()
    """Commands that must pass before and afterwards."""
    attempts: PositiveInt = 3
    """How often the model may hand in its work."""
    diff: DiffRules = Field(default_factory=DiffRules)
    limits: Limits = Field(default_factory=Limits)
    env: OneOrMore = ()
    """Names of further variables that commands may see."""
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    rollout: Rollout = Field(default_factory=Rollout)
    schedule: Schedule = Field(default_factory=Schedule)
    publish: PublishSettings = Field(default_factory=PublishSettings)
    forges: tuple[ForgeSettings, ...] = ()
    """Servers that the usual variables do not cover, and where their tokens come from."""
    fix: FixSettings = Field(default_factory=FixSettings)

    tools: OneOrMore = ()
    """More tools: `render_mermaid`, or a Python function as `package.module:name`."""
    tools_folder: NonBlank | None = None
    """Also searched for those modules. The default is the folder of the file that names them."""
    mcp_servers: dict[str, StorableServer] = Field(default_factory=dict)
    """MCP servers by name, as in a `.mcp.json`."""
    repo_mcp_servers: bool = False
    """Also start the servers in the repository's own `.mcp.json`, in the sandbox."""

    model: NonBlank | None = None
    """`provider/id`. The default depends on which API key is set."""
    thinking: Effort | None = None
    """How much the model reasons. The default is the provider's."""
    model_roles: ModelRoles = Field(default_factory=ModelRoles)
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    """Adds to or overrides the catalogue, by `provider/id`."""
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    """Further servers, by the name used in `provider/id`."""
    retry: Retry = Field(default_factory=Retry)

    context_promotion: ContextPromotion = Field(default_factory=ContextPromotion)
    compaction: CompactionSettings = Field(default_factory=CompactionSettings)
    fold: FoldSettings = Field(default_factory=FoldSettings)

    memory: MemorySettings = Field(default_factory=MemorySettings)
    memories: LocalMemorySettings = Field(default_factory=LocalMemorySettings)
    hindsight: HindsightSettings = Field(default_factory=HindsightSettings)

    @property
    def uses_forge(self) -> bool:
        return self.publish.pull_request or self.fix.target is not None

    @property
    def checks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.verify + self.keep_green))
