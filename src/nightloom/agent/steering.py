"""Changing a session's settings, or giving it more to do."""

import time

from nightloom.agent.preflight import require_no_secret, require_usable
from nightloom.agent.session import Session
from nightloom.agent.switching import switch_model
from nightloom.config.document import Document
from nightloom.config.loading import merged, storable_settings
from nightloom.errors import BadInput, Cancelled
from nightloom.forge.access import require_forge
from nightloom.providers.model import Model
from nightloom.session.entries.lifecycle import Base, Steer
from nightloom.session.inbox import waiting_letters
from nightloom.session.progress import stored_settings

FIXED_AT_THE_START = ("task", "ref")
REMOTE_INBOX_SECONDS = 1


def change_from(session: Session, *requests: Document, say: str | None = None) -> Steer | None:
    """What the requested settings alter, or None when they alter nothing and nothing is said."""
    wanted = storable_settings(session.job_with(*requests))
    asked_for = merged(request.values for request in requests)
    if "repos" in asked_for:
        wanted["repos"] = [_same_repository(session, wanted["repos"][0])]
    wanted["task"] = [session.secrets.mask(prompt) for prompt in wanted["task"]]
    stored = merged(stored_settings(session.log))
    settings = {
        key: wanted[key]
        for key in asked_for
        if key in wanted and key != "attach" and wanted[key] != stored.get(key, {})
    }
    for key in FIXED_AT_THE_START:
        if key in settings:
            raise BadInput(
                f"Session {session.id} began with another `{key}`: choose a new session name, "
                f"or add to its work with `nightloom resume {session.id} --say TEXT`."
            )
    require_no_secret(settings, session.secrets)
    say = say and say.strip()
    return Steer(settings=settings, say=say or None) if settings or say else None


def require_usable_after(session: Session, change: Steer | None) -> Model:
    """The model that the session would go on with. Keys and tokens differ between machines."""
    changed = change.settings if change else {}
    job = session.job_with(Document("--set", changed))
    if job.uses_forge:
        require_forge(job, session.source_at(job.repos[0]))
    return require_usable(job, changed.get("model") or session.model_name)


def steer(session: Session, change: Steer) -> None:
    switch_model(session, require_usable_after(session, change), "user", "the setting changed")
    session.log.append(Steer(settings=change.settings, say=change.say))
    session.reload_settings()


class Inbox:
    """What other processes ask of a running session."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._read_at = 0.0

    def read(self) -> None:
        """A remote store is asked once a second at most, which no real turn beats."""
        store, now = self._session.log.store, time.monotonic()
        if store.is_remote and now - self._read_at < REMOTE_INBOX_SECONDS:
            return
        self._read_at = now
        for key, letter in waiting_letters(store, self._session.id).items():
            self._change_settings(Document(key, letter.settings))
            store.delete([key])
            if letter.stop:
                raise Cancelled(letter.stop)

    def _change_settings(self, request: Document) -> None:
        try:
            if change := change_from(self._session, request):
                steer(self._session, change)
                self._session.note(f"settings changed: {', '.join(change.settings)}")
        except BadInput as refusal:
            self._session.note(f"settings not changed: {refusal}")


def _same_repository(session: Session, location: str) -> str:
    """A repository may have moved, as on another machine, but it cannot be swapped."""
    source, base = session.source_at(location), session.log.latest(Base)
    if base and source.identity != base.identity and not source.has_commit(base.commit):
        raise BadInput(
            f"Session {session.id} works on {session.log.start.repo}, not {source.location}: "
            "choose a new session name."
        )
    return source.location
