"""The tools and the system prompt: the built-in ones, and what memory and MCP servers add."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nightloom.agent.prompting import render
from nightloom.config.job import Job
from nightloom.providers.messages import Preamble
from nightloom.session.entries.conversation import Attachment
from nightloom.session.entries.lifecycle import Base, Baseline
from nightloom.session.log import SessionLog
from nightloom.tools.base import Tool
from nightloom.tools.builtin import BUILTIN_TOOLS
from nightloom.tools.history import HISTORY


@dataclass(frozen=True)
class Addition:
    tools: tuple[Tool[Any], ...]
    prompt: str


@dataclass(frozen=True)
class Equipment:
    log: SessionLog
    job: Job
    additions: dict[str, Addition]
    """By source."""

    @property
    def _added(self) -> list[Addition]:
        """In a fixed order, so that a resumed session finds its prompt in the provider's cache."""
        return [self.additions[source] for source in sorted(self.additions)]

    @cached_property
    def tools(self) -> dict[str, Tool[Any]]:
        added = (tool for addition in self._added for tool in addition.tools)
        return {tool.name: tool for tool in (*BUILTIN_TOOLS, HISTORY, *added)}

    @cached_property
    def preamble(self) -> Preamble:
        checks = baseline.checks if (baseline := self.log.latest(Baseline)) else ()
        system = render(
            "system",
            job=self.job,
            base=self.log.latest(Base),
            attachments=self.log.every(Attachment),
            failing={check.command for check in checks if not check.passed},
        )
        added = (addition.prompt for addition in self._added if addition.prompt)
        specs = tuple(tool.spec for tool in self.tools.values())
        return Preamble("\n\n".join((system, *added)), specs)
