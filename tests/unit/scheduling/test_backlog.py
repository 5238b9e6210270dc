"""Which items a rank starts with and gives away, and what it learns of their costs."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from mapred.columns.column import Primitive, Struct
from mapred.scheduling import ranking
from mapred.scheduling.backlog import Backlog
from mapred.scheduling.costs import Costs
from mapred.scheduling.kinds import Kinds
from mapred.scheduling.permissions import Permissions
from mapred.scheduling.protocol import lifelines
from mapred.scheduling.task import Home, Task
from mapred.scheduling.victim import Victim
from mapred.scheduling.wire import from_message, to_message
from mapred.scheduling.work import Work, WorkKind


class Items(Work):
    kind = WorkKind("items", unpack=None)
    run = packed = None

    def __init__(self, sizes, nbytes=8):
        self.sizes = np.array(sizes)
        self._nbytes = nbytes

    def __len__(self):
        return len(self.sizes)

    def nbytes(self, items):
        return self._nbytes * len(self.sizes[items])

    def identities(self, items):
        return items.astype(np.uint64)


def backlog_of(work, costs):
    task = Task(work, range(len(work)), Home(0, 0), 0, costs)
    task.is_movable = True
    backlog = Backlog()
    backlog.pending.append(task)
    return backlog, task


def costing(seconds):
    costs = Costs()
    costs.observe(1000 * seconds, 1000, 1)
    return costs


def give(backlog, theirs=0.0, most_bytes=1 << 30):
    return [task.at_home for task in backlog.give(lambda kind: True, theirs, most_bytes)]


def test_a_thief_gets_the_later_half_less_what_it_has():
    assert give(backlog_of(Items([1] * 100), costing(0.01))[0]) == [range(50, 100)]
    assert give(backlog_of(Items([1] * 100), costing(0.01))[0], theirs=0.6) == [range(80, 100)]


def test_no_more_moves_than_fits():
    (given,) = give(backlog_of(Items([1] * 100, nbytes=1000), costing(0.01))[0], most_bytes=10_000)
    assert 5 <= len(given) <= 10


def test_cheap_work_stays():
    assert not give(backlog_of(Items([1] * 100), costing(1e-6))[0]), "it is done before a thief could have it"
    assert not give(backlog_of(Items([1] * 100, nbytes=10**7), costing(0.01))[0]), "its input is too large"
    costs = costing(0.01)
    costs.output.observe(0.001, Primitive(np.zeros(10**6, np.uint8)))
    assert not give(backlog_of(Items([1] * 100), costs)[0]), "its results are too large"


@pytest.mark.parametrize("seed", range(20))
def test_known_items_start_longest_first_and_are_halved_by_time(seed):
    chance = random.Random(seed)
    seconds = [chance.uniform(0.05, 0.5) for _ in range(20)]
    costs = Costs()
    work = Items([1] * 20)
    ranking.remember(work, costs, dict(enumerate(seconds)))
    backlog, task = backlog_of(work, costs)
    backlog.replace_unstarted(task, ranking.singled_out(task, ranking.long_items(task, 0.0)))
    theirs = [item for items in give(backlog) for item in items]
    mine = [backlog.next_task(task.home).first for _ in range(len(backlog.pending))]
    assert sorted(mine + theirs) == list(range(20)) and mine == sorted(mine, key=lambda item: -seconds[item])
    assert abs(sum(seconds[item] for item in mine) - sum(seconds) / 2) <= max(seconds) / 2


@pytest.mark.parametrize("exponent", [0, 1, 2, 3])
def test_the_exponent_of_time_against_size_is_found(exponent):
    costs = Costs()
    for size in 10, 300, 40, 100, 20:
        costs.observe(0.002 * size**exponent, 1, size)
    assert costs.seconds(1000) == pytest.approx(0.002 * 1000**exponent, rel=0.05)


def test_large_keys_are_singled_out_before_any_has_run():
    backlog, task = backlog_of(Items([1] * 50 + [900] + [1] * 49), costing(0.001))
    backlog.replace_unstarted(task, ranking.singled_out(task, ranking.long_items(task, 0.0)))
    assert [backlog.next_task(task.home).at_home for _ in range(3)] == [range(50, 51), range(50), range(51, 100)]


@pytest.mark.parametrize("size", [2, 3, 17, 100, 1023, 16_384])
def test_lifelines_are_few_and_reach_every_rank_in_few_steps(size):
    steps = np.array(lifelines(0, size))
    assert 0 not in steps and len(steps) <= min(size - 1, 2 * math.log2(size) + 10)
    assert lifelines(size - 1, size) == sorted((steps - 1) % size)
    reached = np.array([0])
    for _ in range(math.ceil(math.log2(size))):
        reached = np.union1d(reached, (reached[:, None] + steps) % size)
    assert len(reached) == size


def test_a_constant_arrives_as_one():
    column = Struct(Primitive(np.arange(1000)), Primitive(np.broadcast_to(0.5, 1000)))
    message = to_message("label", [column])
    label, (found,) = from_message(message)
    assert label == "label" and len(message) < 9000
    assert [field.constant for field in found.fields] == [False, True] and found.fields[1].array.sum() == 500


def test_an_offer_is_made_once_and_withdrawn_when_the_work_is_gone():
    backlog = backlog_of(Items([1] * 1000), costing(0.1))[0]
    offers = []
    mailbox = SimpleNamespace(offer=lambda ranks, load: offers.append((ranks, round(load.seconds))))
    victim = Victim(mailbox, backlog, Kinds(Permissions(None, None, 1)), lifelines=[1, 2], most_bytes=1 << 20)
    for stop in (1000, 1000, 900, 300, 0, 0):
        for task in backlog.pending:
            task.unstarted.cut(stop)
        victim.survey()
    assert offers == [([1, 2], 100), ([1, 2], 30), ([1, 2], 0)]


def test_a_work_without_items_takes_no_time():
    backlog, task = backlog_of(Items([]), costing(0.01))
    assert task.work.mean_size(task.items) == 1 and backlog.is_timed() and backlog.seconds() == 0
