"""Which files a session has read and changed, from its tool calls and never from a summary."""

from nightloom.providers.messages import ToolCall, calls_of
from nightloom.session.entries import Entry
from nightloom.session.entries.conversation import Reply, ToolResult


class FilesTouched:
    """A projection. The paths are keys, with the most recently touched last."""

    def __init__(self) -> None:
        self.read: dict[str, None] = {}
        self.changed: dict[str, None] = {}
        self._calls: dict[str, ToolCall] = {}

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, Reply):
            self._calls = {call.id: call for call in calls_of(entry.parts)}
        elif isinstance(entry, ToolResult) and not entry.is_error and entry.call_id in self._calls:
            path = self._calls[entry.call_id].arguments.get("path")
            if isinstance(path, str) and entry.tool in ("read", "edit", "write"):
                paths = self.read if entry.tool == "read" else self.changed
                paths.pop(path, None)
                paths[path] = None
