"""Where a session lives in the store."""

from pathlib import PurePosixPath

from nightloom.names import checked_name

SESSIONS = "sessions"
STATUSES = "status"
# A remote store also gets a copy of each run of this many entries, to load in one request.
BUNDLE_SIZE = 128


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

    def tail(self, last_bundled: int) -> str:
        """A copy of the entries that follow the last bundle, up to an `end`."""
        return f"{self.folder}/tails/{last_bundled:08}.jsonl.gz"

    def blob(self, digest: str) -> str:
        return f"{self.folder}/blobs/{digest}.gz"


def number_in(key: str) -> int:
    """Of an entry or a bundle."""
    return int(PurePosixPath(key).name.partition(".")[0])
