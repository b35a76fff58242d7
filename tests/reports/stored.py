"""Sessions and runs written straight to the store."""

from nightloom.fleet.record import Member, Round, RunRecord, StoredJob, save_run, write_receipt
from nightloom.outcomes import Outcome
from nightloom.providers.messages import Text, ToolCall, Usage
from nightloom.session.entries.base import Checkpoint
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.entries.lifecycle import End, FileChange, Patch, Start
from nightloom.session.log import SessionLog
from nightloom.session.result import result_of
from nightloom.store import open_store

PATCH = (
    "diff --git a/app.py b/app.py\n--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-RATE = 1\n+RATE = {}\n"
)


def begin(session="s", repo="/repos/billing", task="Set the rate.", run=None):
    log = SessionLog(open_store(), session)
    log.append(Start(session=session, repo=repo, model="a/b", job={"task": [task]}, run=run))
    log.append(Prompt(text=task, origin="task"))
    return log


def reply(log, *parts, tokens=1000):
    parts = tuple(Text(text=part) if isinstance(part, str) else part for part in parts)
    usage = Usage(input=tokens, output=10)
    return log.append(Reply(model="a/b", parts=parts, stop="stop", usage=usage, cost_usd=0.01))


def turn(log, output, tokens=1000, **result):
    call = ToolCall(id=f"c{len(log.entries)}", name="bash", arguments={"command": "make"})
    reply(log, call, tokens=tokens)
    return log.append(ToolResult(call_id=call.id, tool="bash", text=output, **result))


def end(log, outcome=Outcome.VERIFIED, message="Every check passes.", rate=2):
    turn(log, "", checkpoint=Checkpoint(tree="t"))
    files = (FileChange(path="app.py", status="modified", added=1, removed=1),)
    log.append(Patch(tree="t", blob=log.put_blob(PATCH.format(rate).encode()), files=files))
    log.append(End(outcome=outcome, message=message))


def fleet(endings):
    """The run `night`. Each repository has an outcome and a message, or None if it still waits."""
    members = tuple(Member(repo=f"/repos/r{n}", session=f"night-{n}") for n in range(len(endings)))
    record = RunRecord(
        run="night",
        job=StoredJob(settings={"name": "rates"}),
        members=members,
        round=Round(sessions=tuple(member.session for member in members)),
    )
    save_run(open_store(), record)
    for number, (member, ending) in enumerate(zip(members, endings, strict=True)):
        if ending:
            log = begin(member.session, member.repo, run="night")
            end(log, *ending, rate=100 + number)
            write_receipt(open_store(), record, member, result_of(log), is_passed_over=False)
