"""Where a session stands with its memory backend."""

from typing import Literal

from nightloom.records import Record
from nightloom.session.entries import Entry
from nightloom.session.entries.conversation import Reply, ToolResult
from nightloom.session.entries.memory import MemoryProblem, MemorySwitch, Recall, Retain, Retained
from nightloom.session.log import SessionLog


class Remembered:
    """A projection of the log."""

    def __init__(self) -> None:
        self.backend = "off"
        self.bank: str | None = None
        self.recalled: str | None = None
        self.retained_through = 0
        """No later retain covers this entry, or one before it."""
        self.unsent: tuple[Retain, ...] = ()
        self.problems: dict[str, str] = {}
        """The latest of each step."""
        self._last_turn = 0

    def apply(self, entry: Entry) -> None:
        match entry:
            case Reply() | ToolResult():
                self._last_turn = entry.id
            case MemorySwitch():
                self.backend, self.bank, self.recalled = entry.backend, entry.bank, None
                self.retained_through = max(self.retained_through, self._last_turn)
            case Recall():
                self.recalled = entry.text
            case Retain():
                self.unsent += (entry,)
                self.retained_through = max(self.retained_through, entry.through)
            case Retained():
                self.unsent = tuple(r for r in self.unsent if r.operation != entry.operation)
                if not self.unsent:
                    self.problems.pop("retain", None)
            case MemoryProblem():
                self.problems[entry.step] = entry.message


class MemoryResult(Record):
    backend: str
    status: Literal["ok", "degraded"]
    problems: tuple[str, ...] = ()
    unsent_retains: int = 0


def memory_result(log: SessionLog) -> MemoryResult | None:
    """None when memory was off throughout."""
    if not log.latest(MemorySwitch):
        return None
    state = log.view(Remembered)
    steps: dict[str, list[str]] = {}
    for step, message in state.problems.items():
        steps.setdefault(message, []).append(step)
    return MemoryResult(
        backend=state.backend,
        status="degraded" if state.problems or state.unsent else "ok",
        problems=tuple(f"Could not {' or '.join(failed)}. {why}" for why, failed in steps.items()),
        unsent_retains=len(state.unsent),
    )
