"""Where a session lives in the store."""

import re

from nightloom.errors import BadInput

SESSIONS = "sessions"
STATUSES = "status"
VALID_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def checked_name(name: str, kind: str) -> str:
    if not VALID_NAME.fullmatch(name) or ".." in name or name.endswith((".", ".lock")):
        raise BadInput(
            f"{name!r} cannot name a {kind}: use up to 100 letters, digits, dashes, "
            "underscores and inner dots."
        )
    return name


class SessionKeys:
    def __init__(self, session: str) -> None:
        self.folder = f"{SESSIONS}/{checked_name(session, 'session')}"
        self.entries = f"{self.folder}/log"
        self.bundles = f"{self.folder}/bundles"
        self.inbox = f"{self.folder}/inbox"
        self.raw_events = f"{self.folder}/debug/sse.txt.gz"
        self.status = f"{STATUSES}/{session}.json"

    def entry(self, number: int) -> str:
        return f"{self.entries}/{number:08}.json"

    def bundle(self, last_entry: int) -> str:
        return f"{self.bundles}/{last_entry:08}.jsonl.gz"

    def blob(self, digest: str) -> str:
        return f"{self.folder}/blobs/{digest}.gz"
