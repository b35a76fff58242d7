"""What a session does next: a function of its log and its settings."""

from dataclasses import dataclass

from nightloom.agent.loops import STUCK_AFTER, WARN_AFTER, repeated_turns
from nightloom.agent.prompting import render
from nightloom.config.job import Job
from nightloom.outcomes import Outcome
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.entries.lifecycle import Baseline, Verdict
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress

MOST_CUT_OFF_REPLIES = 3


class AskModel:
    pass


class RunTool:
    pass


class Verify:
    pass


@dataclass(frozen=True)
class Finish:
    outcome: Outcome
    message: str
    branch: str | None = None
    pull_request: str | None = None


Step = Prompt | AskModel | RunTool | Verify | Finish


def next_step(log: SessionLog, job: Job) -> Step:
    progress = log.view(Progress)
    if progress.unanswered:
        return RunTool()
    if progress.last is None:
        return _finish_early(log.latest(Baseline), job) or Prompt(text=job.task[0], origin="task")
    if progress.lost_files:
        return Prompt(text=render("lost_files", paths=progress.lost_files), origin="notice")
    if progress.unsaid:
        return Prompt(text=progress.unsaid[0], origin="say")
    if progress.gave_up is not None:
        return Finish(Outcome.BLOCKED, f"The model gave up: {progress.gave_up}")
    if isinstance(progress.last, ToolResult):
        return _after_tools(log)
    if isinstance(progress.last, Reply):
        return _after_answer(progress.last, progress, job)
    return AskModel()


def _finish_early(baseline: Baseline | None, job: Job) -> Finish | None:
    if baseline and not baseline.is_needed:
        return Finish(Outcome.NOT_NEEDED, f"`{job.needed_if}` found nothing to do.")
    for check in baseline.checks if baseline else ():
        if not check.passed and check.command in job.keep_green:
            return Finish(
                Outcome.ALREADY_RED,
                f"`{check.command}` fails before any change ({check.last_words}): "
                "mend it, or move it from keepGreen to verify.",
            )
    if job.fix.target and baseline and all(check.passed for check in baseline.checks):
        return Finish(Outcome.NOT_REPRODUCED, "Every check passes here, before any change.")
    return None


def _after_tools(log: SessionLog) -> Step:
    repeats = repeated_turns(log)
    if repeats >= STUCK_AFTER:
        return Finish(
            Outcome.STUCK, f"The model repeated itself for {repeats} turns, despite a warning."
        )
    if repeats == WARN_AFTER:
        return Prompt(text=render("looping"), origin="notice")
    return AskModel()


def _after_answer(reply: Reply, progress: Progress, job: Job) -> Step:
    if reply.stop == "refusal":
        return Finish(Outcome.BLOCKED, "The model's provider refused to go on with this task.")
    if progress.cut_off_replies >= MOST_CUT_OFF_REPLIES:
        return Finish(
            Outcome.STUCK,
            f"{progress.cut_off_replies} replies in a row hit the output limit: "
            f"raise maxTokens for {reply.model} under `models`.",
        )
    if progress.cut_off_replies:
        return Prompt(text=render("cut_off"), origin="notice")
    if progress.task_prompts_given < len(job.task):
        return Prompt(text=job.task[progress.task_prompts_given], origin="task")
    if progress.verdict is None:
        return Verify()
    attempts_left = job.attempts - progress.attempts_used
    if not progress.verdict.passed and attempts_left > 0:
        text = render("rejected", verdict=progress.verdict, attempts_left=attempts_left)
        return Prompt(text=text, origin="verdict")
    return _conclude(progress.verdict)


def _conclude(verdict: Verdict) -> Finish:
    if verdict.broken_rules:
        return Finish(Outcome.RULE_BROKEN, " ".join(verdict.broken_rules))
    for check in verdict.checks:
        if not check.passed:
            message = f"`{check.command}` fails ({check.last_words})."
            return Finish(Outcome.CHECKS_FAILED, message)
    if not verdict.changed:
        return Finish(Outcome.NO_CHANGE, "The model finished without changing a file.")
    if not verdict.checks:
        return Finish(Outcome.UNVERIFIED, "There is a patch, but the job has no checks for it.")
    return Finish(Outcome.VERIFIED, "Every check passes with the patch.")
