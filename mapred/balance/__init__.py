"""The balancers. Each makes a plan for any number of ranks from a census of hashes and sizes; none sees a key.

A balancer is a name in `BalancerName`, and the module of that name here, with `plan(census, ranks) -> Plan`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, TypeAlias, get_args

from mapred.errors import UsageError

BalancerName: TypeAlias = Literal["hash", "prefix", "fine", "fragment", "local", "auto", "steal", "online"]
BALANCERS: tuple[str, ...] = get_args(BalancerName)
STATIC = tuple(name for name in BALANCERS if name not in ("steal", "online"))
"""The balancers whose loads follow from the census alone, so that a prediction is exact."""


def planner(name: str) -> Callable[..., Any]:
    """A balancer's `plan`. It is imported late, so that the launcher can list the names without loading numpy."""
    plan: Callable[..., Any] = import_module(f"{__name__}.{name}").plan
    return plan


def require_balancer(name: str) -> str:
    if name not in BALANCERS:
        raise UsageError(f"there is no balancer {name!r}; choose from {', '.join(BALANCERS)}")
    return name
