"""Taking an accepted patch to where its job wants it."""

from dataclasses import replace

from nightloom.agent.ending import publish_branch
from nightloom.agent.session import Session
from nightloom.agent.steps import Finish
from nightloom.publishing.fix import push_fix
from nightloom.publishing.pull_request import open_pull_request
from nightloom.publishing.pushing import failing_as_error


def deliver(session: Session, finish: Finish) -> Finish:
    session.is_publishing = True
    if not session.job.uses_forge:
        return replace(finish, branch=publish_branch(session))
    with failing_as_error():
        return (push_fix if session.job.fix.target else open_pull_request)(session, finish)
