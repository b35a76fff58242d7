"""Progress on stderr: a line per step, and in a terminal a live line beneath them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from nightloom.agent.session import Session
from nightloom.figures import dollars
from nightloom.session.entries.conversation import Reply


@contextmanager
def live_progress(session: Session) -> Iterator[None]:
    console, spinner = Console(stderr=True), Spinner("dots")

    def status() -> Spinner:
        spinner.update(text=_status_line(session)[: console.width - 3])
        return spinner

    def show(line: str) -> None:
        if console.is_terminal:
            console.print(Text(line, style="dim"), soft_wrap=True)
        else:
            print(line, file=console.file, flush=True)

    session.listeners.append(show)
    session.note(f"session {session.id} · {session.model_name} · {session.job.repos[0]}")
    live = Live(get_renderable=status, console=console, transient=True, redirect_stdout=False)
    with live if console.is_terminal else nullcontext():
        yield


def _status_line(session: Session) -> Text:
    reply, spend = session.log.latest(Reply), session.spend
    used = (reply.usage.input + reply.usage.output) / session.model.context_window if reply else 0
    figures = f"context {used:.0%} · {dollars(spend.known_cost_usd)} · "
    return Text.assemble((figures, "cyan"), session.activity)
