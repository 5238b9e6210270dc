"""The online balancer makes the plan of `auto` from the first part of the map, and pairs move while the rest runs."""

from mapred.balance.auto import plan

__all__ = ["plan"]
