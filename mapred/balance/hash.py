"""The baseline: equal ranges of hashes, with no look at the keys' sizes."""

from mapred.balance.census import Census
from mapred.shuffle.plan import Plan, hash_plan


def plan(census: Census, ranks: int) -> Plan:
    return hash_plan(ranks)
