"""What every task shares."""

from collections.abc import Callable
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from prefect import State, Task, get_run_logger
from prefect.cache_policies import NO_CACHE

from nightloom.agent.paying import TryAgain
from nightloom.agent.session import Session

P = ParamSpec("P")
R = TypeVar("R")


def session_task(
    name: str, run_name: Callable[[Session], str]
) -> Callable[[Callable[Concatenate[Session, P], R]], Task[Concatenate[Session, P], R]]:
    """A task whose first parameter is `session`. The log holds its result, so Prefect need not."""

    def name_run(parameters: dict[str, Any]) -> str:
        session: Session = parameters["session"]
        session.activity = run_name(session)
        return session.activity

    def decorate(step: Callable[Concatenate[Session, P], R]) -> Task[Concatenate[Session, P], R]:
        return Task(
            step,
            name=name,
            task_run_name=cast(Any, name_run),
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=0,
        )

    return decorate


def retried(task: Task[P, R], session: Session) -> Task[P, R]:
    """The task, run again whenever it raises `TryAgain`.

    The wait is inside the task, where it can follow Retry-After and be cancelled.
    """
    return cast(Task[P, R], _with_retries(task, session.job.retry.attempts))


@cache
def _with_retries(task: Task[..., Any], retries: int) -> Task[..., Any]:
    def asks_for_it(task: Any, task_run: Any, state: State[Any]) -> bool:
        if isinstance(state.data, TryAgain):
            return True
        # Prefect does not log a failure whose retry is declined.
        get_run_logger().error("The task failed.", exc_info=cast(Exception, state.data))
        return False

    return task.with_options(retries=retries, retry_condition_fn=asks_for_it)


def upcoming_turn(session: Session) -> str:
    return f"turn {session.spend.turns + 1}"
