"""The balancers. Each makes a plan for any number of ranks from a census of hashes and sizes; none sees a key."""

from collections.abc import Callable

from mapred.balance import auto, fine, fragment, prefix
from mapred.balance.census import Census
from mapred.errors import UsageError
from mapred.shuffle.plan import Plan, hash_plan

STATIC: dict[str, Callable[[Census, int], Plan]] = {
    "hash": lambda census, ranks: hash_plan(ranks),
    "prefix": prefix.plan,
    "fine": fine.plan,
    "fragment": fragment.plan,
    "auto": auto.plan,
}
BALANCERS = {**STATIC, "steal": auto.plan}


def require_balancer(name: str) -> str:
    if name not in BALANCERS:
        raise UsageError(f"there is no balancer {name!r}; choose from {', '.join(BALANCERS)}")
    return name
