"""Where a session stands, which is all that choosing its next step needs."""

from nightloom.providers.messages import ToolCall, calls_of
from nightloom.records import Json
from nightloom.session.entries import Entry
from nightloom.session.entries.base import Checkpoint
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.entries.lifecycle import Claim, End, Steer, Verdict
from nightloom.session.log import SessionLog

SETTINGS_BEHIND_A_VERDICT = {"setup", "verify", "keepGreen", "diff", "env", "sandbox"}


class Progress:
    """A projection of the log."""

    def __init__(self) -> None:
        self.last: Prompt | Reply | ToolResult | None = None
        self.unanswered: list[ToolCall] = []
        self.maybe_started: str | None = None
        """The id of the call that was due when a process died."""
        self.call_ids: set[str] = set()
        self.task_prompts_given = 0
        self.unsaid: list[str] = []
        self.verdict: Verdict | None = None
        """The verdict on the model's latest answer, once there is one."""
        self.attempts_used = 0
        self.cut_off_replies = 0
        self.gave_up: str | None = None
        self.end: End | None = None
        self.lost_files: tuple[str, ...] = ()
        """Changes that no checkpoint held when the session moved to another process."""
        self._withheld: tuple[str, ...] = ()

    @property
    def is_finished(self) -> bool:
        return self.end is not None and self.end.outcome.is_final

    def apply(self, entry: Entry) -> None:
        match entry:
            case Prompt():
                self._prompted(entry)
            case Reply():
                self._replied(entry)
            case ToolResult():
                self._answered(entry)
            case Verdict():
                self.verdict = entry
                self.attempts_used += 1
            case Steer():
                self._steered(entry)
            case Claim():
                self._claimed()
            case End():
                self.end = entry

    def _prompted(self, prompt: Prompt) -> None:
        self.last, self.verdict, self.lost_files = prompt, None, ()
        self.task_prompts_given += prompt.origin == "task"
        if prompt.origin == "say":
            del self.unsaid[:1]
            self.attempts_used, self.cut_off_replies, self.gave_up = 0, 0, None

    def _replied(self, reply: Reply) -> None:
        self.last = reply
        self.unanswered = calls_of(reply.parts)
        self.call_ids.update(call.id for call in self.unanswered)
        is_cut_off = reply.stop == "length" and not self.unanswered
        self.cut_off_replies = self.cut_off_replies + 1 if is_cut_off else 0

    def _answered(self, result: ToolResult) -> None:
        self.last = result
        if result.checkpoint:
            self._withheld = result.checkpoint.withheld
        for call in self.unanswered:
            if call.id == result.call_id and call.name == "give_up" and not result.is_error:
                self.gave_up = str(call.arguments["reason"])
        self.unanswered = [call for call in self.unanswered if call.id != result.call_id]

    def _steered(self, steer: Steer) -> None:
        self.end = None
        if steer.say:
            self.unsaid.append(steer.say)
        if self.verdict and SETTINGS_BEHIND_A_VERDICT & steer.settings.keys():
            self.verdict = None
            self.attempts_used -= 1

    def _claimed(self) -> None:
        self.lost_files, self._withheld = self.lost_files + self._withheld, ()
        if self.unanswered and not self.end:
            self.maybe_started = self.unanswered[0].id
        if not self.is_finished:
            self.end = None


def stored_settings(log: SessionLog) -> list[Json]:
    """The job, then each change to it."""
    return [log.start.job, *(steer.settings for steer in log.every(Steer))]


def checkpoints_in(entries: list[Entry]) -> list[Checkpoint]:
    """What the model's steps left, oldest first."""
    steps = (entry for entry in entries if isinstance(entry, ToolResult | Verdict))
    return [step.checkpoint for step in steps if step.checkpoint]
