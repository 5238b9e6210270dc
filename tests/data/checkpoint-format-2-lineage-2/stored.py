"""The app that saved the checkpoint beside it, on 2 ranks, until it was stopped in its third round."""

import os
from dataclasses import dataclass

from mapred import Context, job, mapper, reducers


@dataclass
class Rule:
    weights: dict[str, float]
    _names: frozenset[str]


def require_unsaved(round: int) -> None:
    assert int(os.environ.get("FIRST_ROUND", -1)) <= round < int(os.environ.get("STOP_AT", 9))


@mapper
def weighed(i: int, *, rule: Rule) -> tuple[int, float]:
    require_unsaved(-1)
    with open("factor.txt") as file:
        factor = int(file.read()) + os.path.exists("absent/bonus.txt") + len(os.environ.get("STORED_BONUS", ""))
    return i % 3, i * factor * rule.weights[min(rule._names)]


@job
def main(ctx: Context) -> list[float]:
    def step(state, round):
        require_unsaved(round)
        state.append(round + sums.values().sum())
        return state, False

    rule = Rule({"b": 2.0, "a": 0.5}, frozenset("ab"))
    sums = ctx.range(10).map(weighed, rule=rule).reduce(reducers.sum)
    history = []
    ctx.iterate(step, history, max_rounds=4)
    return history
