"""Settings for forges, pull requests and CI fixes."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveInt

from nightloom.config.section import NonBlank, Section

ForgeKind = Literal["github", "gitlab", "gitea", "forgejo"]
_ADDRESS = re.compile(
    r"https?://(\w[\w.-]*|\[[\da-fA-F:]+\])(:[1-5]?\d{1,4}|:6[0-5]\d{3})?[\w./-]*"
)


def as_address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError("must be the forge's address without a login, as in https://example.com")
    return text.rstrip("/")


class PublishSettings(Section):
    pull_request: bool = False
    """Push an accepted patch to the repository's forge, and open a pull request."""
    draft: bool = True
    """Open it as a draft."""
    per_hour: PositiveInt = 20
    """The most pull requests that the job opens in any hour."""


class ForgeSettings(Section):
    url: Annotated[NonBlank, AfterValidator(as_address)]
    """Where the forge's pages are. Its token is sent nowhere else."""
    kind: ForgeKind
    """The software that it runs."""
    token_env: NonBlank | None = None
    """The variable that holds the token."""
    token_command: NonBlank | None = None
    """A command that prints a token. It wins over `tokenEnv`."""


class FixTarget(Section):
    number: PositiveInt
    """Its number on the forge."""
    base_branch: NonBlank
    """The branch that it would be merged into."""


class FixSettings(Section):
    file: NonBlank = ".nightloom/fix.yml"
    """The job for CI fixes, as a path on the pull request's base branch."""
    per_pull_request: PositiveInt = 3
    """The most commits of one pull request that the model works on."""
    target: FixTarget | None = None
    """The pull request that a session repairs. `nightloom fix` sets it."""
