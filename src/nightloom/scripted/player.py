"""Chooses the reply to a request. The request itself says how far the script has got."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from nightloom.scripted.script import Empty, Fault, Status, Step
from nightloom.scripted.seen import SeenRequest

Script = Sequence[Step] | Callable[[SeenRequest], Step]

OWN_CALL_ID = re.compile(r"call_([0-9a-f]{8})_(\d+)_\d+")


class Player:
    def __init__(self, script: Script, aside: Script) -> None:
        self._script = script
        self._aside = aside
        self._asides_answered = 0
        self._faults_served: Counter[tuple[str, int]] = Counter()

    def locate(self, request: SeenRequest) -> None:
        if request.is_aside:
            request.conversation, request.step = "aside", self._asides_answered
        else:
            request.conversation, request.step = self._position(request)

    def step_for(self, request: SeenRequest) -> Step:
        script = self._aside if request.is_aside else self._script
        return script(request) if callable(script) else script[min(request.step, len(script) - 1)]

    def play(self, request: SeenRequest, step: Step) -> tuple[Step, Fault | None]:
        """The step as it goes out, and the next of its faults that was not served yet."""
        position = request.conversation, request.step
        if self._faults_served[position] >= len(step.faults):
            self._asides_answered += request.is_aside
            return _completed(step, request), None
        fault = step.faults[self._faults_served[position]]
        self._faults_served[position] += 1
        step = _completed(Step() if isinstance(fault, Empty) else step, request)
        return step, Status(fault) if isinstance(fault, int) else fault

    def _position(self, request: SeenRequest) -> tuple[str, int]:
        """Count the model's turns since the last one that can be recognised."""
        turns = [message for message in request.messages if message[0].role == "assistant"]
        for since, turn in enumerate(reversed(turns), start=1):
            if own := OWN_CALL_ID.match(turn[-1].call_id):
                return own[1], int(own[2]) + since
        opening = "".join(request.texts("text")[:1])
        first = self._step_that_says(turns[0][-1].text) if turns else 0
        return f"{zlib.crc32(opening.encode()):08x}", first + len(turns)

    def _step_that_says(self, text: str) -> int:
        steps = () if callable(self._script) else self._script
        return next(
            (at for at, step in enumerate(steps) if not step.calls and step.text == text), 0
        )


def _completed(step: Step, request: SeenRequest) -> Step:
    """Fill in whatever the script left to the provider."""
    calls = [
        replace(
            call,
            arguments=call.arguments
            if isinstance(call.arguments, str)
            else json.dumps(call.arguments),
            id=f"call_{request.conversation}_{request.step}_{at}" if call.id is None else call.id,
            index=at if call.index == "position" else call.index,
        )
        for at, call in enumerate(step.calls)
    ]
    return replace(step, calls=calls, stop=step.stop or ("calls" if calls else "end"))
