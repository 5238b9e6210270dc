"""The balancers. Each makes a plan for any number of ranks from a census of hashes and sizes; none sees a key.

A planner is a module here with `plan(census, ranks) -> Plan`. A balancer is a planner, and what may follow its plan.
Start with `census.py` and `workload.py`, which are what a planner is given, and then read `prefix.py`. The default
planner is `auto.py`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, NamedTuple, TypeAlias

from mapred.errors import UsageError

BalancerName: TypeAlias = Literal["hash", "prefix", "fine", "fragment", "local", "auto", "steal", "online"]


class Balancer(NamedTuple):
    """How a step is balanced: by which plan, and whether work may move apart from that."""

    planner: str
    """The module whose `plan` it uses."""
    is_dynamic: bool = True
    """Whether idle ranks take work from busy ones."""
    checks_functions: bool = True
    """Whether input splits and keys move only if their functions are known to give the same on any rank."""
    is_pipelined: bool = False
    """Whether it plans from the first part of the map, so that pairs can move while the rest is mapped."""


BALANCERS = {
    "hash": Balancer("hash", is_dynamic=False),
    "prefix": Balancer("prefix", is_dynamic=False),
    "fine": Balancer("fine", is_dynamic=False),
    "fragment": Balancer("fragment", is_dynamic=False),
    "local": Balancer("local"),
    "auto": Balancer("auto"),
    "steal": Balancer("auto", checks_functions=False),
    "online": Balancer("auto", is_pipelined=True),
}
PLANNERS = tuple(dict.fromkeys(balancer.planner for balancer in BALANCERS.values()))


def planner(name: str) -> Callable[..., Any]:
    """Give a balancer's `plan`. It is imported late, so that the launcher can list the names without loading numpy."""
    module = import_module(f"{__name__}.{BALANCERS[name].planner}")
    plan: Callable[..., Any] = module.plan
    return plan


def require_balancer(name: str) -> str:
    if not isinstance(name, str) or name not in BALANCERS:
        raise UsageError(f"there is no balancer {name!r}; choose from {', '.join(BALANCERS)}")
    return name
