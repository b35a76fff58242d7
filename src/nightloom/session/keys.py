"""Where a session lives in the store."""

from nightloom.names import checked_name

SESSIONS = "sessions"
STATUSES = "status"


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
