"""Names of jobs, sessions and runs, which become store keys and git branches."""

import re
import uuid
from datetime import UTC, datetime

from nightloom.errors import BadInput

NAME_RULE = "use up to 100 letters, digits, dashes, underscores and inner dots"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def is_valid_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and ".." not in name and not name.endswith((".", ".lock"))


def checked_name(name: str, kind: str) -> str:
    if not is_valid_name(name):
        raise BadInput(f"{name!r} cannot name a {kind}: {NAME_RULE}.")
    return name


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
