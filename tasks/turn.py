"""The model call and the tool calls of a turn."""

from nightloom.agent.model_call import ask_for_turn
from nightloom.agent.session import Session
from nightloom.agent.tool_call import answer_next_call
from nightloom.providers.messages import calls_of, text_of
from nightloom.session.excerpts import label, one_line
from nightloom.session.progress import Progress
from nightloom.tasks.options import session_task, upcoming_turn


@session_task("call-model", lambda session: f"{upcoming_turn(session)} · {session.model.id}")
def call_model(session: Session) -> None:
    reply = ask_for_turn(session)
    if reply and not calls_of(reply.parts):
        session.note(f"turn {session.spend.turns} · {one_line(text_of(reply.parts), 200)}")


def _name_call(session: Session) -> str:
    return f"turn {session.spend.turns} · {label(session.log.view(Progress).unanswered[0])}"


@session_task("run-tool", _name_call)
def run_tool(session: Session) -> None:
    """A command that fails is a result for the model, not a failed task."""
    name = session.activity
    result = answer_next_call(session)
    session.note(f"{name} · failed" if result.is_error else name)
