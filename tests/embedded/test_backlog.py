import asyncio
from weakref import WeakSet

import pytest

from nightloom.embedded.client import LONGEST_BACKLOG, wait_while_behind
from nightloom.errors import Cancelled
from nightloom.stopping import StopSignal


@pytest.fixture
def sent():
    """What has gone out of one of Prefect's queues, which starts with twice the longest backlog."""
    from prefect._internal.concurrency.services import QueueService

    class SlowSender(QueueService):
        async def _handle(self, item):
            await asyncio.sleep(0.001)
            items.append(item)

    items, sender = [], SlowSender.instance()
    for number in range(2 * LONGEST_BACKLOG):
        sender.send(number)
    yield items
    sender.drain()


def test_a_session_waits_until_the_backlog_is_short(sent):
    wait_while_behind(StopSignal())
    assert len(sent) >= LONGEST_BACKLOG - 1


def test_a_stop_ends_the_wait(sent):
    (stop := StopSignal()).stop(Cancelled("Stopped."))
    with pytest.raises(Cancelled):
        wait_while_behind(stop)


def test_a_queue_that_another_thread_starts_meanwhile_does_not_fail_the_session(monkeypatch):
    from prefect._internal.concurrency import services

    class Growing(WeakSet):
        def __iter__(self):
            for service in super().__iter__():
                self.add(newcomer)
                yield service

    first, newcomer = StopSignal(), StopSignal()
    monkeypatch.setattr(services, "_active_services", queues := Growing([first]))
    wait_while_behind(StopSignal())
    assert newcomer in queues
