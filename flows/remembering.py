"""The session flow's hooks for memory. While memory is off, they import and do nothing."""

from typing import TYPE_CHECKING

from nightloom.agent.session import Session
from nightloom.session.remembered import Remembered

if TYPE_CHECKING:
    from nightloom.flows.memory import Rememberer


class MemoryHooks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._rememberer: Rememberer | None = None

    def before_step(self) -> None:
        if rememberer := self._in_use():
            rememberer.before_step()

    def after_end(self) -> None:
        if self._session.spend.turns and (rememberer := self._in_use()):
            rememberer.after_end()

    def _in_use(self) -> "Rememberer | None":
        session = self._session
        backends = {session.job.memory.backend, session.log.view(Remembered).backend}
        if not self._rememberer and backends != {"off"}:
            from nightloom.flows.memory import Rememberer

            self._rememberer = Rememberer(session)
        return self._rememberer
