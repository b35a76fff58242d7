"""A session driven turn by turn against the scripted provider, with made-up tool output.

The log, the context engine, the encoders and HTTP are real. Prefect and the workspace are absent.
"""

import io
import itertools
import random
from types import SimpleNamespace

from PIL import Image as Picture

from nightloom.agent.aside import ask_aside
from nightloom.agent.compaction import NoSummary, compact_now, is_too_large, make_room
from nightloom.agent.model_call import ask_for_turn
from nightloom.agent.session import Session
from nightloom.providers.messages import Image, calls_of
from nightloom.scripted import Call, ScriptedModel, Step
from nightloom.session.entries.conversation import Prompt, ToolResult
from nightloom.session.entries.lifecycle import Start
from nightloom.session.log import SessionLog

TASK = "Rename every widget, and keep TASK-MARKER-7 in mind."
PRICE = {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}
WORDS = [
    "self",
    "value",
    "return",
    "result",
    "items",
    "index",
    "name",
    "if",
    "for",
    "in",
    "not",
    "None",
    "len",
    "total",
]
NUMBERS = itertools.count()


def source_text(tokens, seed=0):
    """Indented lines of about this many of the scripted provider's tokens."""
    chance, lines, chars = random.Random(seed), [], 0
    while chars < tokens * 3.5:
        lines.append("    " * chance.randrange(4) + " ".join(chance.choices(WORDS, k=6)))
        chars += len(lines[-1]) + 1
    return "\n".join(lines)


def picture(edge=56, noise=False):
    data = io.BytesIO()
    pixels = random.Random(edge).randbytes(edge * edge) if noise else bytes(edge * edge)
    Picture.frombytes("L", (edge, edge), pixels).save(data, "PNG")
    return Image("image/png", data.getvalue(), edge, edge)


def model(window, **settings):
    return {"contextWindow": window, "maxTokens": 2048, "vision": True, "price": PRICE} | settings


def enforcing(models):
    """The provider's side of these model settings."""
    return {
        name.partition("/")[2]: ScriptedModel(each["contextWindow"], each["vision"])
        for name, each in models.items()
    }


class Bench:
    """Its first model is the one that starts."""

    def __init__(self, play, store, models, enforced=None, aside=None, task=TASK, **settings):
        self.step = None
        options = {"aside": aside} if aside else {}
        served = enforcing(models) | (enforced or {})
        self.provider = play(lambda request: self.step, models=served, **options)
        self.store = store
        log = SessionLog(store, f"bench-{next(NUMBERS)}")
        job = {"task": [task], "models": models, "limits": {"usd": 1000}} | settings
        log.append(Start(session=log.session, repo="/repo", model=next(iter(models)), job=job))
        log.append(Prompt(text=task, origin="task"))
        self._open(log)

    @property
    def log(self):
        return self.session.log

    @property
    def requests(self):
        return [request for request in self.provider.requests if not request.is_aside]

    @property
    def asides(self):
        return [request for request in self.provider.requests if request.is_aside]

    def resume(self):
        self.close()
        self._open(SessionLog.load(self.store, self.log.session))

    def close(self):
        self.session.resources.close()
        self.log.close()

    def ask(self, step):
        self.step = step
        while True:
            if is_too_large(self.session):
                make_room(self.session, self._summarise)
            if reply := ask_for_turn(self.session):
                return reply

    def turn(self, *outputs, tool="bash", arguments=None, images=(), **options):
        """One reply with a call for each output. A number stands for that many tokens."""
        number = self.session.spend.turns
        calls = [Call(tool, arguments or {"command": f"look {number}"})] * len(outputs)
        reply = self.ask(Step(f"Turn {number}.", calls, **options))
        for call, output in zip(calls_of(reply.parts), outputs, strict=True):
            text = output if isinstance(output, str) else source_text(output, len(self.log.entries))
            stored = tuple(map(self.log.put_image, images))
            self.log.append(ToolResult(call_id=call.id, tool=tool, text=text, images=stored))

    def turns(self, count, *outputs, **options):
        for _ in range(count):
            self.turn(*outputs, **options)

    def until(self, kind, count=1, tokens=800, **options):
        """Go on until the log has this many entries of a kind, and return them."""
        for _ in range(500):
            if len(found := self.log.every(kind)) >= count:
                return found
            self.turn(tokens, **options)
        raise AssertionError(f"no {kind.__name__} came")

    def compact(self, method):
        return compact_now(self.session, method, self._summarise)

    def _open(self, log):
        self.session = Session(log)
        self.session.workspace = SimpleNamespace(is_large=False)

    def _summarise(self, model, request):
        if text := ask_aside(self.session, "summary", model, request).text:
            return text
        raise NoSummary("it was refused")
