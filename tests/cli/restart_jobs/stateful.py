"""Jobs whose steps change something besides their results. A restart must give what a fresh run gives."""

import itertools
import os
import random
import shutil
import sqlite3
from pathlib import Path

import numpy as np
from running import count, rounds, run


def job_list_of_losses(ctx, n):
    losses = []
    rounds(ctx, lambda state: losses.append(state) or state + 1)
    return losses


def job_list_that_only_late_rounds_change(ctx, n):
    late = []
    ctx.iterate(lambda state, round: (round == 5 and late.append(round), False), 0, max_rounds=7)
    return late


def job_large_table_that_a_late_round_changes(ctx, n):
    class Entry:
        def __init__(self):
            self.sizes = [0]

    def step(state, round):
        if round == 3:
            table[700].sizes.append(round)
        return state, False

    table = {key: Entry() for key in range(1000)}
    ctx.iterate(step, 0, max_rounds=5)
    return table[700].sizes


def job_best_so_far(ctx, n):
    best = 0

    def step(state):
        nonlocal best
        best = max(best, state)
        return state + 1

    rounds(ctx, step)
    return best


def job_first_value_kept(ctx, n):
    baseline = None

    def step(state, round):
        nonlocal baseline
        if baseline is None:
            baseline = state
        return state + baseline, False

    return ctx.iterate(step, 1, max_rounds=2), ctx.iterate(step, 10, max_rounds=n)


def job_array_changed_in_place(ctx, n):
    weights = np.zeros(3)
    rounds(ctx, lambda state: weights.__iadd__(1e-15).size)
    return weights.tolist()


def job_attribute(ctx, n):
    class Model:
        steps = 0

        def train(self, state):
            self.steps += 1

    model = Model()
    rounds(ctx, model.train)
    return model.steps


def job_dataset_outside_the_state(ctx, n):
    data = ctx.range(3)

    def step(state):
        nonlocal data
        data = data.map(lambda i: i + 1, int)

    rounds(ctx, step)
    return data.sum()


def job_generator(ctx, n):
    chance = np.random.default_rng(1)
    return rounds(ctx, lambda state: chance.random()), chance.random()


def job_shared_generator(ctx, n):
    random.seed(1)
    return rounds(ctx, lambda state: random.random()), random.random()


def job_iterator(ctx, n):
    rates = (1 / step for step in itertools.count(1))
    return rounds(ctx, lambda state: next(rates)), next(rates)


def job_records_that_a_filter_collects(ctx, n):
    rejected = []
    count(ctx, lambda i: i < 3 or rejected.append(i))
    return ctx.comm.allreduce(len(rejected))


def job_numbering_in_a_dict(ctx, n):
    numbers = {}
    count(ctx, lambda i: numbers.setdefault(i, len(numbers)))
    return count(ctx, lambda i: numbers.setdefault(i + n, len(numbers)) > 9)


def job_keys_seen_before(ctx, n):
    seen = {}

    def is_new(i):
        if i in seen:
            return False
        seen[i] = True
        return True

    return count(ctx, is_new), count(ctx, lambda i: is_new(i + n))


def job_cache_that_the_driver_reads(ctx, n):
    lengths = {}
    count(ctx, lambda i: lengths.setdefault(i, i))
    return ctx.comm.allreduce(len(lengths))


def job_file_that_rounds_add_to(ctx, n):
    path = Path(f"losses-{ctx.rank}.txt")

    def step(state):
        with path.open("a") as file:
            print(state, file=file)
        return state + 1

    path.write_text("loss\n")
    rounds(ctx, step)
    return path.read_text()


def job_folder_that_the_driver_clears(ctx, n):
    if ctx.rank == 0:
        shutil.rmtree("parts", ignore_errors=True)
        os.mkdir("parts")
    rounds(ctx, lambda state: ctx.range(2).write(f"parts/{state}.csv") or state + 1)
    return ctx.read("parts", int).count()


def job_connection(ctx, n):
    database = sqlite3.connect(":memory:")
    database.execute(f"create table limits as select {n} as most")
    return count(ctx, lambda i: i < database.execute("select most from limits").fetchone()[0])


def job_shared_generator_of_numpy(ctx, n):
    np.random.seed(1)
    return rounds(ctx, lambda state: np.random.rand()), np.random.rand()


run(globals())
