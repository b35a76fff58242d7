"""oh-my-pi's spellings, turned into Nightloom's. What neither knows is left for the schema."""

import logging
import re
from functools import cache

from pydantic import NonNegativeFloat, NonNegativeInt

from nightloom.config.document import Document
from nightloom.config.omp import keys
from nightloom.config.omp.draft import Draft
from nightloom.config.omp.providers import translate_providers

STRATEGIES = {"snapcompact": "snapcompact", "handoff": "handoff", "soft": "context-full"}
OTHER_METHODS = ("remote", "shake", "shake-summary")
EFFORTS = {level: level for level in ("off", "low", "medium", "high")}
EFFORTS |= {"minimal": "low", "xhigh": "high", "max": "high"}
EFFORT_SUFFIX = re.compile(rf":({'|'.join(EFFORTS)}|auto)$")
DOTTED_GROUPS = keys.GROUPS | {path[0] for path in keys.KEYS} | {"memory", "contextPromotion"}


def accept_omp(document: Document) -> Document:
    if ignored := translate(document):
        _warn_once(f"{document.origin}: ignored oh-my-pi's {', '.join(ignored)}")
    return document


def translate(document: Document) -> list[str]:
    """Change the document, and return the settings that Nightloom has no use for."""
    draft = Draft(document)
    for key in draft.names():
        if "." in key and key.partition(".")[0] in DOTTED_GROUPS:
            draft.put(draft.remove(key), *key.split("."))
    for key in draft.names():
        if key in keys.GROUPS and isinstance(draft.get(key), dict):
            draft.ignore(key)
    for path in keys.KEYS:
        draft.ignore(*path)
    if (backend := draft.get("memory", "backend")) in ("mnemopi", "mnemosyne", "sharpshooter"):
        draft.ignore("memory", "backend", why=backend)
        draft.ignore("memories", "enabled")
    for step in (_compaction, _roles, _retry, translate_providers):
        step(draft)
    return sorted(draft.ignored)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("nightloom").warning(message)


def _compaction(draft: Draft) -> None:
    strategy = draft.get("compaction", "strategy")
    order = draft.take(list[str], "compaction", "methodOrder")
    if order is None and strategy in OTHER_METHODS:
        order = [strategy]
    if not set(order or ()) <= {*STRATEGIES, *OTHER_METHODS}:
        demand = "should hold only remote, snapcompact, handoff, shake and soft"
        raise draft.refusal(demand, "compaction", "methodOrder")
    if draft.take(bool, "compaction", "enabled") is False:
        order = []
    if order is not None:
        shared = [STRATEGIES[method] for method in order if method in STRATEGIES]
        draft.remove("compaction", "strategy")
        draft.put([*shared, "context-full"][0] if order else "off", "compaction", "strategy")


def _roles(draft: Draft) -> None:
    """A role may list several models, each with an effort: `anthropic/opus:high, openai/gpt`."""
    for role in ("default", "smol", "slow"):
        match draft.get("modelRoles", role):
            case str(choices) | [str(choices), *_]:
                first = choices.partition(",")[0].strip()
                draft.get("modelRoles")[role] = EFFORT_SUFFIX.sub("", first)
                if role == "default" and (effort := EFFORTS.get(first.rpartition(":")[2])):
                    draft.put(effort, "thinking")
    if draft.get("defaultThinkingLevel") == "auto":
        draft.ignore("defaultThinkingLevel", why="auto")
    if level := draft.take(str, "defaultThinkingLevel"):
        if level not in EFFORTS:
            raise draft.refusal(f"should be one of {', '.join(EFFORTS)}", "defaultThinkingLevel")
        draft.put(EFFORTS[level], "thinking")


def _retry(draft: Draft) -> None:
    retries = draft.take(NonNegativeInt, "retry", "maxRetries")
    if draft.take(bool, "retry", "enabled") is False:
        retries = 0
    if retries is not None:
        draft.put(retries + 1, "retry", "attempts")
    if (delay := draft.take(NonNegativeFloat, "retry", "baseDelayMs")) is not None:
        draft.put(delay / 1000, "retry", "baseDelaySeconds")
    chain = draft.take(list[str], "retry", "fallbackChains", "default") or []
    draft.ignore("retry", "fallbackChains", why="all but default")
    if any("*" in name for name in chain):
        draft.note("retry", "fallbackChains", "default", why="names with *")
    names = [EFFORT_SUFFIX.sub("", name) for name in chain if "*" not in name]
    if draft.take(bool, "retry", "modelFallback") is not False and names:
        draft.put(names, "retry", "fallbackModels")
