"""Jobs whose result depends on a setting `n`, each in another way. With the same setting, each must resume."""

import array
import collections
import contextvars
import dataclasses
import decimal
import enum
import functools
import glob
import hashlib
import io
import json
import os
import random
import re
import struct
import threading
import types
import weakref
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path
from random import randrange
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import settings.deep.limits
from running import SETTING, WORK, count, put, rounds, run

from mapred import Batch, borrow, mapper, reducers


def job_keys_view(ctx, n):
    allowed = dict.fromkeys(range(n)).keys()
    return count(ctx, lambda i: i in allowed)


def job_items_view(ctx, n):
    items = {"limit": n}.items()
    return count(ctx, lambda i: i < dict(items)["limit"])


def job_mapping_proxy(ctx, n):
    frozen = types.MappingProxyType({"limit": n})
    return count(ctx, lambda i: i < frozen["limit"])


def job_order_of_a_dict(ctx, n):
    rules = dict.fromkeys([n, 8 - n])
    return count(ctx, lambda i: i < next(iter(rules)))


def job_default_factory(ctx, n):
    table = collections.defaultdict(lambda: n)
    return count(ctx, lambda i: i < table.default_factory())


def job_chain_map(ctx, n):
    options = collections.ChainMap({"limit": n}, {"limit": 0})
    return count(ctx, lambda i: i < options["limit"])


def job_module_in_a_package(ctx, n):
    settings.deep.limits.LIMIT = n
    return count(ctx, lambda i: i < settings.deep.limits.LIMIT)


def job_module_in_a_closure(ctx, n):
    module = settings.deep.limits
    module.LIMIT = n
    return count(ctx, lambda i: i < module.LIMIT)


def job_module_that_a_function_imports(ctx, n):
    def keep(i):
        from settings.deep.limits import LIMIT

        return i < LIMIT

    settings.deep.limits.LIMIT = n
    return count(ctx, keep)


def job_module_variable_by_a_computed_name(ctx, n):
    settings.deep.limits.LIMIT = n
    return count(ctx, lambda i: i < getattr(settings.deep.limits, "limit".upper()))


def job_module_variable_that_is_no_longer_set(ctx, n):
    if n == 3:
        settings.deep.OVERRIDE = 3
    return count(ctx, lambda i: i < getattr(settings.deep, "OVERRIDE", 5))


def job_private_class_attribute(ctx, n):
    class Limits:
        _most = n

    return count(ctx, lambda i: i < Limits._most)


def job_mangled_attribute_of_a_base_class(ctx, n):
    class Base:
        __most = n

        def keeps(self, i):
            return i < self.__most

    class Derived(Base):
        pass

    return count(ctx, Derived().keeps)


def job_function_attribute(ctx, n):
    def keep(i):
        return i < keep.most

    keep.most = n
    return count(ctx, keep)


class Slotted:
    __slots__ = ("_bound", "unset")

    def __getstate__(self):
        return None

    def __call__(self, i):
        return i < self._bound


def job_slot_that_getstate_leaves_out(ctx, n):
    keep = Slotted()
    keep._bound = n
    return count(ctx, keep)


class Guarded:
    def __init__(self, bound):
        self.lock = threading.Lock()
        self.bound = bound


def job_object_with_a_lock(ctx, n):
    guarded = Guarded(n)
    return count(ctx, lambda i: i < guarded.bound)


def job_weak_reference(ctx, n):
    guarded = Guarded(n)
    reference = weakref.ref(guarded)
    return count(ctx, lambda i: i < reference().bound)


def job_property(ctx, n):
    class Limits:
        _most = property(lambda self: n)

    limits = Limits()
    return count(ctx, lambda i: i < limits._most)


def job_dataclass_default(ctx, n):
    @dataclasses.dataclass
    class Options:
        sizes: list = dataclasses.field(default_factory=lambda: [n])

    return count(ctx, lambda i: i < Options().sizes[0])


def job_named_tuple_default(ctx, n):
    class Options(NamedTuple):
        most: int = n

    return count(ctx, lambda i: i < Options().most)


def job_enum_value(ctx, n):
    class Level(enum.Enum):
        MOST = n

    return count(ctx, lambda i: i < Level.MOST.value)


def job_thread_local(ctx, n):
    local = threading.local()
    local.most = n
    return count(ctx, lambda i: i < local.most)


def job_context_variable(ctx, n):
    most = contextvars.ContextVar("most")
    most.set(n)
    return count(ctx, lambda i: i < most.get())


def job_functools_cache_that_the_driver_filled(ctx, n):
    source = borrow([n])
    load = functools.cache(lambda: source[0])
    load()
    return count(ctx, lambda i: i < load())


def job_bounded_cache_that_the_driver_filled(ctx, n):
    source = borrow([n])
    load = functools.lru_cache(4)(lambda name: source[0])
    load("limit")
    return count(ctx, lambda i: i < load("limit"))


def job_cache_that_the_driver_changes_after_a_step(ctx, n):
    squares = {}

    def square(i):
        if i not in squares:
            squares[i] = i * i
        return squares[i]

    first = count(ctx, lambda i: square(i) < 10)
    squares.clear()
    squares[-1] = n
    return first, count(ctx, lambda i: i < square(-1))


def job_cache_with_entries_from_the_start(ctx, n):
    known = dict.fromkeys(range(n), True)
    return count(ctx, lambda i: known.setdefault(i, i > 10))


def job_partial(ctx, n):
    return count(ctx, functools.partial(lambda i, most: i < most, most=n))


def job_decorated_function(ctx, n):
    def below(most):
        def decorate(function):
            @functools.wraps(function)
            def wrapper(i):
                return function(i) < most

            return wrapper

        return decorate

    return count(ctx, below(n)(abs))


def job_overload_of_singledispatch(ctx, n):
    keep = functools.singledispatch(lambda value: False)
    keep.register(int, lambda i: i < n)
    return count(ctx, keep)


def job_evaluated_function(ctx, n):
    return count(ctx, eval("lambda i: i < most", {"most": n}))


def job_ufunc_of_a_function(ctx, n):
    keep = np.frompyfunc(lambda i: i < n, 1, 1)
    return count(ctx, lambda i: keep(i))


def job_vectorized_function(ctx, n):
    keep = np.vectorize(lambda i: i < n, otypes=[bool])
    return count(ctx, lambda i: bool(keep(i)))


def job_flags_of_a_pattern(ctx, n):
    pattern = re.compile("[a-cDE]", re.IGNORECASE if n == 5 else 0)
    return count(ctx, lambda i: pattern.match("abcdefghij"[i]))


def job_struct(ctx, n):
    layout = struct.Struct(f"{n}b")
    return count(ctx, lambda i: i < layout.size)


def job_hash_state(ctx, n):
    salt = hashlib.sha256(bytes(n))
    return count(ctx, lambda i: i < 3 + 2 * (salt.digest() == hashlib.sha256(bytes(5)).digest()))


def job_memory_view(ctx, n):
    view = memoryview(array.array("i", [n]))
    return count(ctx, lambda i: i < view[0])


def job_text_buffer(ctx, n):
    buffer = io.StringIO(str(n))
    return count(ctx, lambda i: i < int(buffer.getvalue()))


def job_iterator(ctx, n):
    items = iter(range(n))
    return count(ctx, lambda i: i < items.__length_hint__())


def job_fraction(ctx, n):
    share = Fraction(n, 10)
    return count(ctx, lambda i: i < 10 * share)


def job_last_bit_of_a_float(ctx, n):
    edge = 3.0 if n == 3 else np.nextafter(3.0, 4).item()
    return count(ctx, lambda i: i < edge)


def job_one_of_many_floats(ctx, n):
    weights = np.ones(10**5, np.float32)
    weights[7] += n / 10_000
    return count(ctx, lambda i: i < round((weights[7] - 1) * 10_000))


def job_mask(ctx, n):
    masked = np.ma.masked_less(np.arange(10), n)
    return count(ctx, lambda i: masked.mask[i])


def job_pandas_frame(ctx, n):
    frame = pd.DataFrame({"name": ["a", "b"], "most": [0, n], "share": [0.5, 1.5]}).set_index("name")
    return count(ctx, lambda i: i < frame.loc["b", "most"] + 0 * frame.to_numpy().sum())


def job_pandas_index(ctx, n):
    series = pd.Series(0, index=pd.Index(list(range(n))))
    return count(ctx, lambda i: i in series.index)


def job_arrow_slice(ctx, n):
    table = pa.table({"number": range(10), "name": [None, "a"] * 5}).slice(0, n)
    return count(ctx, lambda i: i in table["number"].to_pylist())


def job_polars_frame(ctx, n):
    frame = pl.DataFrame({"most": [n], "name": ["a"]})
    return count(ctx, lambda i: i < frame["most"][0])


def job_batch(ctx, n):
    batch = Batch.of(int, [n])
    return count(ctx, lambda i: i < batch.array[0])


def job_graph_of_sets(ctx, n):
    class Node:
        pass

    nodes = [Node() for _ in range(30)]
    for number, node in enumerate(nodes):
        node.number = number + n
        node.neighbours = set(nodes)
    return count(ctx, lambda i: i < min(other.number for other in nodes[0].neighbours))


def job_reading_of_the_clock(ctx, n):
    now = borrow([float(os.environ["NOW"])])
    cutoff = now[0] - n
    return count(ctx, lambda i: now[0] - i > cutoff)


def job_cutoff_date(ctx, n):
    cutoff = datetime(2020, 1, 1) + timedelta(n)
    return count(ctx, lambda i: datetime(2020, 1, 1 + i) < cutoff)


def job_seed_of_a_side_input(ctx, n):
    @mapper
    def drawn(i: int, *, chance: object) -> int:
        WORK.append(i)
        return chance.getstate()[1][1]

    return ctx.range(1).map(drawn, chance=random.Random(n)).distinct().sum()


def job_seed_of_random(ctx, n):
    random.seed(n)
    data = ctx.range(1).map(lambda i: randrange(10**9), int).cache()
    return data.map(lambda i: WORK.append(i) or i, int).distinct().sum()


def job_precision_of_decimal(ctx, n):
    with decimal.localcontext(prec=n):
        return count(ctx, lambda i: i < len((1 / decimal.Decimal(3)).as_tuple().digits))


def job_function_as_a_side_input(ctx, n):
    @mapper
    def applied(i: int, *, function: object) -> int:
        WORK.append(i)
        return function(i)

    factor = 0
    data = ctx.range(3).map(applied, function=lambda i: i * factor)
    factor = n
    return data.distinct().sum()


def job_choice_of_counter(ctx, n):
    chosen = ctx.counter(f"counter {n}")
    count(ctx, lambda i: chosen.add() or True)
    return ctx.counter("counter 3").value, ctx.counter("counter 5").value


def job_value_of_a_counter(ctx, n):
    most = ctx.counter("most")
    most.add(n if ctx.rank == 0 else 0)
    ctx.range(1).count()
    return count(ctx, lambda i: i < most.value)


def job_order_of_local_rows(ctx, n):
    rows = ctx.from_local([n, 8 - n] if ctx.rank == 0 else [], int)
    return rounds(ctx, lambda state: rows.take(1)[0])


def job_dataset_in_a_closure(ctx, n):
    chosen = {3: ctx.range(3), 5: ctx.range(5)}[n]
    return rounds(ctx, lambda state: chosen.count())


def job_dataset_in_a_file(ctx, n):
    for size in 3, 5:
        ctx.range(size).write("chosen.csv" if size == n else "other.csv")
    return ctx.read("chosen.csv", int).map(lambda i: WORK.append(i) or i, int).distinct().count()


def job_dataset_in_a_file_that_rounds_read(ctx, n):
    for size in 3, 5:
        ctx.range(size).write("chosen/" if size == n else "other/")
    return rounds(ctx, lambda state: ctx.read("chosen", int).count())


def job_environment_variable(ctx, n):
    return count(ctx, lambda i: i < int(os.environ["SETTING"]))


def job_environment_variable_that_was_not_set(ctx, n):
    if n == 5:
        os.environ["RESTART_LIMIT"] = "5"
    return count(ctx, lambda i: i < int(os.getenv("RESTART_LIMIT", "3")))


def job_file_that_the_driver_reads_and_lends(ctx, n):
    limits = borrow(json.loads(Path("files", "limit.json").read_text()))
    return count(ctx, lambda i: i < limits[0])


def job_folder_that_the_driver_lists(ctx, n):
    names = borrow(os.listdir("files/names"))
    return count(ctx, lambda i: f"{i}.txt" in names)


def job_file_with_a_computed_name(ctx, n):
    return count(ctx, lambda i: i < np.loadtxt(os.path.join("files", "limit" + ".txt".lower())))


def job_file_that_a_library_function_opens(ctx, n):
    paths = ctx.from_local([Path("files/limit.txt")] * (ctx.rank == 0), Path)
    return paths.map(Path.read_text, str).map(lambda text: WORK.append(0) or text, str).distinct().collect()


def job_file_that_was_missing(ctx, n):
    def keep(i):
        try:
            return i < len(Path("files", "names", f"{2 + 2}.txt").read_text()) + 5
        except FileNotFoundError:
            return i < 3

    return count(ctx, keep)


def job_open_file(ctx, n):
    with open("files/limit.txt", "rb") as file:
        return count(ctx, lambda i: i < int(os.pread(file.fileno(), 9, 0)))


def job_open_hdf5_file(ctx, n):
    if ctx.rank == 0 and not os.path.exists(f"made-{n}"):
        with h5py.File("limit.h5", "w") as file:
            file["limit"] = n
        Path(f"made-{n}").touch()
    ctx.comm.Barrier()
    with h5py.File("limit" + ".H5".lower()) as file:
        limit = file["limit"]
        return count(ctx, lambda i: i < limit[()])


def job_file_among_many_strings(ctx, n):
    names = [*map(str, range(2000)), "files/limit.txt"]
    return count(ctx, lambda i: i < int(pa.OSFile(names[-1]).read()))


def job_file_that_the_last_rank_names(ctx, n):
    names = ["unused", "files/limit.txt" if ctx.rank == ctx.size - 1 else ""]
    return count(ctx, lambda i: i == 0 or (i == 9 and int(pa.OSFile(names[1]).read()) > 3))


def job_listdir(ctx, n):
    return count(ctx, lambda i: f"{i}.txt" in os.listdir("files/names"))


def job_walk(ctx, n):
    return count(ctx, lambda i: any(f"{i}.txt" in names for _, _, names in os.walk("files")))


def job_glob(ctx, n):
    return count(ctx, lambda i: i < len(glob.glob("*/names/*.txt")))


def job_glob_of_a_path(ctx, n):
    return count(ctx, lambda i: i < len(list(Path("files").rglob("?.txt"))))


def job_exists(ctx, n):
    return count(ctx, lambda i: os.path.exists(f"files/names/{i}.txt"))


def job_is_file(ctx, n):
    def keep(i):
        if Path("files/names", f"{i}.txt").is_file():  # noqa: SIM103
            return True
        return False

    return count(ctx, keep)


def job_value_of_each_rank(ctx, n):
    mine = ctx.rank, n
    return count(ctx, lambda i: i < mine[1])


def job_reducer_on_a_sum_of_floats(ctx, n):
    total = ctx.range(1000).map(lambda i: n / (i + 1.1), float).sum()
    shares = dict(ctx.range(50).key_by(lambda i: i % 7, int).reduce(reducers.count).collect())
    return count(ctx, lambda i: i < total / shares[0])


def prepare():
    put("files/limit.txt", SETTING)
    put("files/limit.json", [SETTING])
    for number in range(SETTING):
        put(f"files/names/{number}.txt", "")


prepare()
run(globals())
