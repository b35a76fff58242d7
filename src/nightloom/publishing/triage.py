"""From a commit whose CI failed to the session that repairs it. Nothing is spent here."""

import hashlib
import re
from collections.abc import Sequence

from nightloom.agent.beginning import begin_session
from nightloom.agent.destination import reason_to_leave_alone
from nightloom.agent.steps import Finish
from nightloom.config.document import Document, parse_document
from nightloom.config.job import Job
from nightloom.config.loading import job_from, settings_of
from nightloom.errors import BadInput
from nightloom.fleet.repositories import job_for, listed_repositories
from nightloom.forge.access import open_forge
from nightloom.forge.base import Forge, PullRequest
from nightloom.outcomes import Outcome
from nightloom.prompting import renderer
from nightloom.publishing.tally import Tally
from nightloom.session.keys import SessionKeys
from nightloom.session.log import SessionLog
from nightloom.session.result import Result
from nightloom.stopping import StopSignal
from nightloom.store import Store
from nightloom.workspace.source import Source

# The rest reach the machine's secrets and hosts, so they are for whoever runs Nightloom to set.
A_REPOSITORY_MAY_SET = (
    *("task", "setup", "verify", "keepGreen", "attempts", "diff", "limits", "fix"),
    *("model", "modelRoles", "thinking", "contextPromotion", "compaction", "fold"),
)
CAPPED = "**Nightloom has stopped.** This pull request has had all its attempts."

render = renderer("nightloom.publishing")


def fix_session(source: Source, commit: str) -> str:
    """One session for each head commit, however often its failure is delivered."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", source.identity.rpartition("/")[2])[:40]
    repository = hashlib.sha256(source.identity.encode()).hexdigest()[:6]
    return f"fix-{label}-{repository}-{commit[:12].lower()}"


def begin_fix(
    store: Store, config: Document, requests: Sequence[Document], commit: str
) -> SessionLog | Result:
    """The commit's session, or the reason why it gets none."""
    source, asked = _repository(job_from([config, *requests]))
    if not re.fullmatch(r"[0-9a-fA-F]{7,64}", commit):
        raise BadInput("--commit is not a commit's id: give the hash of the commit that failed.")
    with open_forge(source, asked, StopSignal()) as forge:
        if not (head := forge.full_commit(commit.lower())):
            raise BadInput(f"{forge.git_url} has no commit {commit}: give the hash that failed.")
        session = fix_session(source, head)
        if store.read(SessionKeys(session).entry(1)):
            return SessionLog.load(store, session)
        pulls = [pull for pull in forge.open_pull_requests() if pull.head == head]
        if not (pull := min(pulls, key=lambda each: each.is_fork, default=None)):
            message = f"{head[:12]} is not the latest commit of any open pull request."
            return Result(outcome=Outcome.SUPERSEDED, message=message, repo=forge.git_url)
        if objection := reason_to_leave_alone(forge, pull):
            return _refusal(objection, forge, pull)
        layers = [config, _base_branch_job(forge, pull, asked), *requests]
        job = _job(job_for(job_from(layers), source.location), forge, pull)
        objection = _objection(forge, pull, job)
    # Another delivery of this failure may have begun the session, and said so, meanwhile.
    if objection and not store.read(SessionKeys(session).entry(1)):
        return _refusal(objection, forge, pull)
    return begin_session(store, job, session=session)


def _refusal(objection: Finish, forge: Forge, pull: PullRequest) -> Result:
    outcome, message = objection.outcome, objection.message
    return Result(outcome=outcome, message=message, repo=forge.git_url, pull_request=pull.url)


def _repository(job: Job) -> tuple[Source, Job]:
    repo, *others = listed_repositories(job)
    if others:
        raise BadInput("A fix is for one repository, and the job has several: give --repo.")
    source = Source.parse(repo)
    return source, job_for(job, source.location)


def _base_branch_job(forge: Forge, pull: PullRequest, asked: Job) -> Document:
    origin = f"{asked.fix.file} on {pull.base}"
    data = forge.read_file(pull.base, asked.fix.file)
    if data is None and "file" in asked.fix.model_fields_set:
        raise BadInput(f"There is no {origin}: commit it there, or correct `fix.file`.")
    job_from([document := parse_document(data or b"", origin)])
    if refused := [key for key in document.values if key not in A_REPOSITORY_MAY_SET]:
        raise BadInput(
            f"{origin} sets `{refused[0]}`, which a repository may not: "
            "give it with --set, in the deployed job or in config.yml."
        )
    return document


def _job(job: Job, forge: Forge, pull: PullRequest) -> Job:
    if not job.verify:
        raise BadInput(
            f"Nothing says which checks to mend: put `verify` in {job.fix.file} on {pull.base}."
        )
    settings = {
        "repos": [forge.git_url],
        "ref": pull.head,
        "task": job.task or render("fix", base=pull.base),
        "fix": {"target": {"number": pull.number, "baseBranch": pull.base}},
    }
    return job_from([settings_of(job), Document("the pull request", settings)])


def _objection(forge: Forge, pull: PullRequest, job: Job) -> Finish | None:
    tally = Tally(forge, pull.number)
    objection = tally.objection(pull.head, job.fix.per_pull_request)
    if objection and pull.head not in tally.attempts and not tally.text.startswith(CAPPED):
        tally.text = f"{CAPPED} Delete this comment to allow more.\n\n{tally.text}"
        tally.save()
    return objection
