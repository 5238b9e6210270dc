"""Work stealing starts from the plan of `auto`. What moves later is settled as the ranks run."""

from mapred.balance.auto import plan

__all__ = ["plan"]
