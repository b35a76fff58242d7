"""The job's own commands, and the verdict that they give."""

from collections.abc import Iterable
from pathlib import Path

from nightloom.agent.session import Session
from nightloom.context.request import output_limit_chars
from nightloom.session.entries.lifecycle import CheckRun, Verdict
from nightloom.session.excerpts import head_and_tail
from nightloom.workspace.rules import broken_rules


def judge(session: Session) -> Verdict:
    log, job, workspace = session.log, session.job, session.workspace
    log.flush()
    session.shell.stop_background()
    checkpoint = workspace.snapshot(log.put_blob)
    broken = broken_rules(workspace, job.diff, (*job.setup, *job.checks))
    checks: tuple[CheckRun, ...] = ()
    # With a rule broken, the checks may no longer be the job's, so their result means nothing.
    if job.checks and not broken:
        with workspace.clean_copy() as copy:
            failed_setup = run_setup(session, copy)
            checks = (failed_setup,) if failed_setup else run_checks(session, job.checks, copy)
    verdict = Verdict(
        tree=workspace.tree,
        changed=workspace.tree != workspace.origin,
        checks=checks,
        broken_rules=tuple(broken),
        checkpoint=checkpoint,
    )
    return log.append(verdict)


def run_setup(session: Session, folder: Path) -> CheckRun | None:
    """The first command that failed, if any."""
    runs = (run_check(session, command, folder) for command in session.job.setup)
    return next((run for run in runs if not run.passed), None)


def run_checks(session: Session, commands: Iterable[str], folder: Path) -> tuple[CheckRun, ...]:
    return tuple(run_check(session, command, folder) for command in commands)


def run_check(session: Session, command: str, folder: Path) -> CheckRun:
    session.activity = command
    seconds = session.job.limits.command_seconds
    # Left to itself, bash would judge several lines by the last alone.
    script = f"set -e; {command}" if "\n" in command else command
    done = session.shell.run(script, cwd=folder, seconds=seconds, trusted=True)
    ending = f"timed out after {seconds:g} s" if done.timed_out else f"exit code {done.exit_code}"
    session.note(f"{command} · {'passed' if done.exit_code == 0 else ending}")
    if done.exit_code == 0:
        return CheckRun(command=command, exit_code=0)
    limit = output_limit_chars(session.log, session.model) // max(2, len(session.job.checks))
    output = f"{head_and_tail(done.output.rstrip(), limit)}\n[{ending}]".lstrip()
    return CheckRun(command=command, exit_code=done.exit_code, output=output)
