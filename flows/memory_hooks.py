"""The session flow's hooks for memory. While memory is off, they import and do nothing."""

from typing import TYPE_CHECKING

from nightloom.agent.session import Session
from nightloom.session.remembered import Remembered

if TYPE_CHECKING:
    from nightloom.agent.remembering import Remembering


class MemoryHooks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._remembering: Remembering | None = None

    def before_step(self) -> None:
        if remembering := self._in_use():
            from nightloom.flows.memory import before_step

            before_step(remembering)

    def after_end(self) -> None:
        if self._session.spend.turns and (remembering := self._in_use()):
            from nightloom.flows.memory import after_end

            after_end(remembering)

    def _in_use(self) -> "Remembering | None":
        session = self._session
        backends = {session.job.memory.backend, session.log.view(Remembered).backend}
        if not self._remembering and backends != {"off"}:
            from nightloom.agent.remembering import Remembering

            self._remembering = Remembering(session)
        return self._remembering
