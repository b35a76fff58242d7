"""The session's files: cloned or restored, set up, and checked before any change."""

from pathlib import Path

from nightloom.agent.checks import run_check, run_checks, run_setup
from nightloom.agent.destination import reason_not_to_work
from nightloom.agent.prerequisites import require_installed
from nightloom.agent.session import Session
from nightloom.agent.steps import Finish, next_step
from nightloom.config.job import SandboxSettings
from nightloom.errors import NightloomError, SetupFailed
from nightloom.forge.access import log_in_to_clone
from nightloom.home import home_folder
from nightloom.session.entries.lifecycle import Base, Baseline
from nightloom.session.folders import working_folder
from nightloom.session.progress import Progress, checkpoints_in
from nightloom.shell.shell import Shell
from nightloom.workspace.source import Source
from nightloom.workspace.workspace import Workspace


def prepare_checkout(session: Session) -> Finish | None:
    """The answer is the forge's reason to do no work, if it has one."""
    log, source = session.log, session.source
    is_begun = log.view(Progress).last is not None
    session.is_publishing = is_begun and isinstance(next_step(log, session.job), Finish)
    folder = session.resources.enter_context(working_folder(session.id))
    with session.stop.passed_on_to(session.git_stop):
        session.workspace = _open_workspace(session, source, folder / "git")
    session.shell = open_shell(session, folder / "scratch", session.job.sandbox)
    session.resources.callback(session.shell.close)
    if base := log.latest(Base):
        session.workspace.restore(checkpoints_in(log.entries), log.blob, base.checkpoint)
    else:
        _record_base(session)
    if not session.is_publishing:
        if finish := reason_not_to_work(session):
            return finish
        if is_begun and (baseline := log.latest(Baseline)):
            _set_up_again(session)
            session.workspace.ignore_litter(baseline.litter)
        else:
            log.append(_take_baseline(session))
    session.has_checkout = True
    return None


def _open_workspace(session: Session, source: Source, folder: Path) -> Workspace:
    log, base = session.log, session.log.latest(Base)
    folder.mkdir()
    if log.start.in_place:
        return Workspace.in_place(
            source,
            folder,
            secrets=session.secrets,
            stop=session.git_stop,
            put_blob=log.put_blob,
            resumed_base=base.commit if base else None,
        )
    log_in_to_clone(source, session.job.forges)
    revision = base.commit if base else session.job.ref
    return Workspace.clone(
        source, folder, revision=revision, secrets=session.secrets, stop=session.git_stop
    )


def open_shell(session: Session, scratch: Path, settings: SandboxSettings) -> Shell:
    source = session.workspace.source
    store, is_clone = session.log.store, source.is_local and not session.log.start.in_place
    scratch.mkdir()
    return Shell(
        scratch=scratch,
        settings=settings,
        variables=session.job.env,
        secrets=session.secrets,
        stop=session.stop,
        hidden=[home_folder(), *([] if store.is_remote else [Path(store.location)])],
        readable=session.workspace.readable_paths,
        checkout=Path(source.location) if is_clone else None,
    )


def base_of(workspace: Workspace, instructions_at: str | None = None) -> Base:
    file, instructions = workspace.instructions(instructions_at) or (None, "")
    return Base(
        commit=workspace.base,
        branch=workspace.branch,
        identity=workspace.source.identity,
        instructions_file=file,
        instructions=instructions,
        left_out=workspace.left_out,
        checkpoint=workspace.start,
    )


def _record_base(session: Session) -> None:
    workspace, target = session.workspace, session.job.fix.target
    # A pull request's own instructions have had no review.
    session.log.append(base_of(workspace, f"refs/heads/{target.base_branch}" if target else None))
    if workspace.left_out:
        session.note(f"uncommitted changes are left out: {', '.join(workspace.left_out)}")


def _take_baseline(session: Session) -> Baseline:
    if not _is_needed(session):
        return Baseline(is_needed=False)
    _set_up(session)
    job, workspace = session.job, session.workspace
    litter = workspace.set_aside_litter() if job.setup else ()
    checks = run_checks(session, job.checks, workspace.path)
    session.shell.stop_background()
    if not job.setup:
        require_installed(checks, workspace, job.task)
    litter += workspace.set_aside_litter(after_failure=not all(run.passed for run in checks))
    return Baseline(checks=checks, litter=tuple(dict.fromkeys(litter)))


def _is_needed(session: Session) -> bool:
    if session.job.needed_if is None:
        return True
    run = run_check(session, session.job.needed_if, session.workspace.path)
    if run.exit_code not in (0, 1):
        raise NightloomError(
            f"neededIf `{run.command}` gave no answer ({run.last_words}): "
            "it must exit with 0 for work to do, or 1 for none."
        )
    return run.passed


def _set_up(session: Session) -> None:
    if failed := run_setup(session, session.workspace.path):
        raise SetupFailed(f"The setup command `{failed.command}` failed ({failed.last_words}).")


def _set_up_again(session: Session) -> None:
    """The model's unfinished change may be what breaks `setup`, and only it can mend that."""
    workspace = session.workspace
    if workspace.tree == workspace.origin:
        _set_up(session)
    elif run_setup(session, workspace.path) and not workspace.is_in_place:
        with workspace.before_the_change():
            _set_up(session)
