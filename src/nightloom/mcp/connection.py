"""One server, seen from synchronous code: started, called with a deadline, restarted."""

import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import TypeVar

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from nightloom.errors import NightloomError
from nightloom.mcp.launching import Launch
from nightloom.records import Json
from nightloom.session.excerpts import printable
from nightloom.stopping import StopSignal
from nightloom.tools.waiting import wait_for_any

T = TypeVar("T")

MOST_PAGES = 100
SIGN_OF_LIFE_SECONDS = 2
COMPLAINT_LINES = 3

# The SDK logs tracebacks that quote a server's raw output, past the masking of secrets.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class ServerFailure(Exception):
    """The message completes a sentence that starts with the server's name."""


class Connection:
    def __init__(self, launch: Launch, start_seconds: float, stop: StopSignal) -> None:
        self.tools: list[types.Tool] = []
        self.instructions = ""
        self._launch = launch
        self._start_seconds = start_seconds
        self._stop = stop
        self._running = ExitStack()
        self._client: Client | None = None
        self._complaint = ""

    def start(self) -> None:
        self.close()
        self._complaint = ""
        ready: Future[Client] = Future()
        self._portal = self._running.enter_context(start_blocking_portal())
        self._held = self._portal.start_task_soon(self._hold, ready)
        self._running.callback(self._held.cancel)
        try:
            self._client = self._outcome(ready, self._start_seconds)
        except NightloomError:
            raise
        except Exception as error:
            raise self._closed_after("did not start", error) from error

    def close(self) -> None:
        self._client = None
        self._running.close()

    def call(
        self, tool: str, arguments: Json, seconds: float, *, may_repeat: bool
    ) -> types.CallToolResult:
        """A server that died is started again. Its call is repeated only where that is safe."""
        if self._client is None or self._held.done():
            self.start()
        try:
            return self._request(lambda client: client.call_tool(tool, arguments), seconds)
        except (ConnectionClosedError, SessionNotFoundError, ConnectionError) as error:
            failure = self._closed_after("stopped, perhaps after doing the work", error)
            if may_repeat or isinstance(error, SessionNotFoundError):
                return self._call_again(tool, arguments, seconds)
            raise ServerFailure(f"{failure}. The next call starts it again") from error
        except TimeoutError as error:
            self._close_if_hung()
            raise ServerFailure(f"gave {error}, and may have done the work") from error
        except NightloomError:
            raise
        except Exception as error:
            raise ServerFailure(f"refused the call ({self._explained(error)})") from error

    def _call_again(self, tool: str, arguments: Json, seconds: float) -> types.CallToolResult:
        self.start()
        try:
            return self._request(lambda client: client.call_tool(tool, arguments), seconds)
        except NightloomError:
            raise
        except Exception as error:
            raise self._closed_after("failed again after a restart", error) from error

    async def _hold(self, ready: Future[Client]) -> None:
        """The SDK's contexts must be left by the task that entered them."""
        async with Client(self._launch(self._complain), cache=None) as client:
            self.tools, self.instructions = await _all_tools(client), client.instructions or ""
            ready.set_result(client)
            await anyio.sleep_forever()

    def _request(self, send: Callable[[Client], Awaitable[T]], seconds: float) -> T:
        assert self._client
        answer = self._portal.start_task_soon(send, self._client)
        try:
            return self._outcome(answer, seconds)
        finally:
            answer.cancel()

    def _outcome(self, answer: Future[T], seconds: float) -> T:
        if not wait_for_any([answer, self._held], seconds, self._stop):
            raise TimeoutError(f"no answer in {seconds:g} s")
        if answer.done():
            return answer.result()
        cause = _innermost(self._held.exception() or ConnectionError())
        raise cause if isinstance(cause, NightloomError) else ConnectionError(_words_of(cause))

    def _close_if_hung(self) -> None:
        try:
            self._request(lambda client: client.list_tools(), SIGN_OF_LIFE_SECONDS)
        except Exception:
            self.close()
            self._stop.check()

    def _complain(self, text: str) -> None:
        self._complaint = text

    def _closed_after(self, event: str, error: Exception) -> ServerFailure:
        self.close()  # Only now is all of its stderr in.
        return ServerFailure(f"{event} ({self._explained(error)})")

    def _explained(self, error: Exception) -> str:
        lines = filter(None, map(str.strip, printable(self._complaint).splitlines()))
        return "; ".join([_words_of(error), *list(lines)[-COMPLAINT_LINES:]])


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools has over {MOST_PAGES} pages")


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _words_of(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
