"""Moving a session to another model for any reason but size, which `compaction` handles."""

from nightloom.agent.session import Session
from nightloom.providers.model import Model
from nightloom.session.entries.context import ModelSwitch, SwitchCause
from nightloom.session.entries.conversation import Prompt
from nightloom.session.progress import Progress


def switch_for_last_attempt(session: Session, prompt: Prompt) -> None:
    """A rejection that leaves one attempt goes to the `slow` model, if the job has one."""
    job, attempts_used = session.job, session.log.view(Progress).attempts_used
    if prompt.origin == "verdict" and job.model_roles.slow and attempts_used == job.attempts - 1:
        slow = session.catalogue.resolve(job.model_roles.slow)
        switch_model(session, slow, "last-attempt", "earlier attempts were rejected")


def fall_back(session: Session, reason: str) -> bool:
    """False when every fallback model has failed already."""
    failed = {s.previous for s in session.log.every(ModelSwitch) if s.cause == "fallback"}
    for name in session.job.retry.fallback_models:
        model = session.catalogue.resolve(name)
        if model.has_credentials and model.name not in {session.model_name, *failed}:
            switch_model(session, model, "fallback", reason)
            return True
    return False


def switch_model(session: Session, model: Model, cause: SwitchCause, reason: str) -> None:
    if model.name != (previous := session.model_name):
        switch = ModelSwitch(cause=cause, previous=previous, to=model.name, reason=reason)
        session.note(session.log.append(switch).headline)
