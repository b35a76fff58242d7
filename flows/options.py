"""What the flows that work on stored sessions share."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow

P = ParamSpec("P")
R = TypeVar("R")


class _FlowOfIds(Flow[P, R]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Strings need no encoding, for which Prefect would import all of FastAPI."""
        return dict(parameters)


def flow_of_ids(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """A flow whose parameters are strings. The store holds its result, so Prefect need not."""
    return lambda steps: _FlowOfIds(
        steps, name=name, persist_result=False, retries=0, log_prints=False
    )
