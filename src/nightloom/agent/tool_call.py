"""Running one tool call, and storing its result with the files that it left."""

from pathlib import Path

from nightloom.agent.prompting import render
from nightloom.agent.session import Session
from nightloom.context.request import output_limit_chars
from nightloom.errors import NightloomError
from nightloom.providers.messages import ToolCall
from nightloom.session.entries.conversation import ToolResult
from nightloom.session.excerpts import head_and_tail
from nightloom.session.progress import Progress
from nightloom.tools.base import Effect, ToolContext, ToolOutput


def answer_next_call(session: Session) -> ToolResult:
    session.log.flush()  # Never act on files whose last change is not stored yet.
    session.stop.check()
    progress = session.log.view(Progress)
    call = progress.unanswered[0]
    tool = session.tools.get(call.name)
    if call.problem:
        return _record(session, call, _failure(f"Nothing was run: {call.problem}"))
    if tool is None:
        known = ", ".join(session.tools)
        return _record(session, call, _failure(f"There is no tool {call.name}. Use {known}."))
    in_place = session.log.start.in_place
    can_be_redone = tool.effect is Effect.NONE or (tool.effect is Effect.FILES and not in_place)
    if call.id == progress.maybe_started and not can_be_redone:
        text = render("interrupted", files_kept=in_place)
        return _record(session, call, _failure(text), checkpoint=in_place)
    arguments = session.unmasked_arguments.pop(call.id, call.arguments)
    try:
        output = tool.call(arguments, _context(session))
    except NightloomError:
        _record(session, call, _failure(render("interrupted", files_kept=True)), checkpoint=True)
        raise
    if tool.effect is Effect.FILES and not output.is_error and "path" in arguments:
        session.workspace.claim(Path(arguments["path"]))
    return _record(session, call, output, checkpoint=tool.effect is not Effect.NONE)


def _failure(text: str) -> ToolOutput:
    return ToolOutput(text, is_error=True)


def _context(session: Session) -> ToolContext:
    return ToolContext(
        workspace=session.workspace.path,
        shell=session.shell,
        log=session.log,
        stop=session.stop,
        vision=session.model.vision,
        command_seconds=session.job.limits.command_seconds,
        output_chars=output_limit_chars(session.log, session.model),
    )


def _record(
    session: Session, call: ToolCall, output: ToolOutput, *, checkpoint: bool = False
) -> ToolResult:
    log, limit = session.log, output_limit_chars(session.log, session.model)
    whole = session.secrets.mask(output.text) if len(output.text) > limit else None
    images = tuple(map(log.put_image, output.images))
    blob = log.put_blob(whole.encode(errors="replace")) if whole else None

    def with_checkpoint(result: ToolResult) -> ToolResult:
        return result.model_copy(update={"checkpoint": session.workspace.snapshot(log.put_blob)})

    with log.exclusive():
        hint = f"; `history` has all of entry {len(log.entries) + 1}"
        result = ToolResult(
            call_id=call.id,
            tool=call.name,
            text=head_and_tail(whole, limit, hint) if whole else output.text,
            whole=blob,
            images=images,
            is_error=output.is_error,
        )
        # The checkpoint is taken and stored while the next request is prepared.
        return log.append_behind(result, with_checkpoint) if checkpoint else log.append(result)
