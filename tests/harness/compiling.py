"""Comparing compiled functions with the interpreter, row by row and with no MPI."""

import itertools
import linecache
import math
import textwrap
import warnings
from datetime import date, datetime, timedelta

import numpy as np

from mapred import Batch, Counter
from mapred.columns.column import Primitive, Struct, concat
from mapred.compiler.interface import RowCall
from mapred.compiler.jit import machine_code
from mapred.compiler.job_compiler import Compiler
from mapred.compiler.program import CompiledFunction
from mapred.compiler.tiers import Tiers
from mapred.kernels.runtime import Runtime
from mapred.kernels.work_range import WorkRange
from mapred.metrics.progress import Progress
from mapred.storage.memory import Memory
from mapred.types.annotations import datatype_for
from mapred.types.records import StructType
from mapred.types.scalars import INT
from mapred.udf.result_columns import evenly
from mapred.udf.rows import RowCalls
from mapred.udf.task import TaskContext

SAMPLES = {
    "bool": [False, True],
    "int": [0, 1, -1, 2, 3, 7, -7, 10, 64, 2**31, 2**53 + 1, 2**62, -(2**63), 2**63 - 1],
    "float": [0.0, -0.0, 0.5, 1.0, 1.5, 2.5, -2.675, -7.0, 0.1, 1e16, 1e308, 5e-324, 2.0**53, 2.0**63,
              math.inf, math.nan],
    "str": [
        *("", " ", "a", "a b", "ab", " a\x1cb\xa0c\u2003", "a,,b,", ",", "12", " -7 ", "1_000", "-.5", "٣"),
        *("1e3", "nan", "İß", "ǅΣ", "日本😀x", "a\0b",
          "The quick, brown fox, jumps over é lazy dog and, once more, a dog,"),
    ],
    "bytes": [b"", b"a", b" a b", b"a,b,", b",", b"\xff\x00", b"12"],
    "date": [date.min, date(1969, 12, 31), date(2000, 2, 29), date(2023, 1, 1), date(2100, 3, 1), date.max],
    "datetime": [datetime.min, datetime(1969, 12, 31, 23, 59, 59, 5), datetime(2024, 2, 29, 12, 30), datetime.max],
    "timedelta": [timedelta(0), timedelta(1), timedelta(-3, 7, 11), timedelta(hours=5), timedelta(10**7)],
    "int | None": [None, 0, 3, -(2**63)],
    "str | None": [None, "", "é"],
    "list[int]": [[], [0], [3, 1, 2], [5, 5, -1, 8, 0, 16, 24], [2**63 - 1, 1],
                  [i * 37 % 101 for i in range(150)], [i * 7 % 23 for i in range(40)]],
    "list[float]": [[], [0.1] * 10, [1e16, 1.0, -1e16], [0.0, -0.0, 0.0], [1.0, math.nan, 0.5],
                    [math.inf, -1.5], [math.sin(i) for i in range(50)]],
    "list[str]": [[], [""], ["b", "a", "b"], ["é", "z", "Z", "ab", "a"], [str(i * i % 31) for i in range(40)]],
}  # fmt: skip
PRELUDE = """\
import base64, bisect, collections, dataclasses, decimal, enum, functools, hashlib, heapq, html, itertools, json, math
import operator, re, string, struct, unicodedata, urllib.parse, xxhash, zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
import numpy as np
from numpy.typing import NDArray
from mapred import Digits, Shape
"""
_RUNTIME = Runtime(16 << 20, lambda: None)
_NUMBERS = itertools.count()


def module(source):
    """The globals of a module with this source."""
    name, text = f"sample{next(_NUMBERS)}.py", PRELUDE + textwrap.dedent(source)
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    with warnings.catch_warnings(action="ignore"):
        exec(compile(text, name, "exec"), scope := {"__name__": __name__})
    return scope


def differences(function, takes, gives, rows, many=False):
    """Assert that compiled code gives what Python does. Returns the rows that it gave up though Python succeeds."""
    takes, gives = StructType(list(map(datatype_for, takes))), datatype_for(gives)
    program, arguments = CompiledFunction(RowCall(function, takes.children, gives, many), "test"), takes.encode(rows)
    code, start, found = None if program.is_projection else machine_code(program.code), 0, {}
    while start < len(rows):
        run = program.run(_RUNTIME, code and code.entry, arguments, start, WorkRange(start + 1, len(rows)), 1 << 22)
        results, handled = gives.decode(run.column), ~np.isin(np.arange(start, run.stop), run.fallback_rows)
        ends = run.ends if many else np.cumsum(handled)
        assert len(results) == ends[-1]
        for i in np.flatnonzero(handled):
            found[start + i] = results[ends[i - 1] if i else 0 : ends[i]]
        start = run.stop
    given_up = []
    for number, row in enumerate(rows):
        try:
            with warnings.catch_warnings(action="error"):
                result = function(*takes.decode(arguments[number : number + 1])[0])
                expected = gives.decode(gives.encode(result if many else [result]))
        except Exception as error:
            assert number not in found, f"{row}: got {found[number]}, but Python raises {error!r}"
            continue
        if number in found:
            assert repr(found[number]) == repr(expected), f"{row}: got {found[number]}, not {expected}"
        else:
            given_up.append(row)
    return given_up


class AllCalls(RowCalls):
    def all_results(self):
        """The results for all rows, cut as a stage cuts them."""
        return evenly(self.columns(WorkRange(0, self._count)), self._count)

    def columns(self, unstarted, first=0):
        """If it is traced, each result comes with its row."""
        for each in self.results(unstarted, first):
            yield Struct(Primitive(each.sources()), each.column) if self._traced else each.column


class Running:
    """The function `f` of a module, which runs over columns as a stage of a job does."""

    def __init__(self, mode, source, gives, many=False, takes=INT, poll=lambda: None, **names):
        memory = Memory(1 << 30)
        progress = Progress()
        self.scope = module(source)
        self.scope |= names
        self.takes = datatype_for(eval(takes, self.scope)) if isinstance(takes, str) else takes
        self.gives = datatype_for(eval(gives, self.scope) if isinstance(gives, str) else gives)
        self.task = TaskContext(memory, progress, poll, Compiler(mode, memory, progress, poll), scheduler=None)
        self.tiers = Tiers(self.task.compiler, "f", RowCall(self.scope["f"], [self.takes], self.gives, many))

    def calls(self, column, traced=False):
        batch = Batch(self.takes, column)
        return AllCalls(self.task, self.tiers, len(column), Struct(column), lambda some: [batch[some]], traced=traced)

    def values(self, values):
        return self._decoded(self.calls(self.takes.encode(values)))

    def _decoded(self, calls):
        return self.gives.decode(concat([self.gives.empty(), *calls.all_results()]))

    def outcomes(self, values):
        """The results and the errors for all these records, as text. It goes on after each error."""
        column = self.takes.encode(values)
        found = []
        while len(column):
            calls = self.calls(column)
            try:
                return found + list(map(repr, self._decoded(calls)))
            except Exception as error:
                failed = calls.position
                # The results before an error are lost with it, so those records run again.
                found += self.outcomes(self.takes.decode(column[:failed]))
                found.append(repr(error))
                column = column[failed + 1 :]
        return found

    def change_in_driver(self, statement):
        """Run a statement in the module, as the program does between two steps."""
        exec(statement, self.scope)
        self.task.compiler.calls += 1

    def change_in_stage(self, statement):
        """Run a statement in the module, as an interpreted stage of the same step does."""

        def stage(_):
            exec(statement, self.scope)
            return 0

        tiers = Tiers(self.task.compiler, "stage", RowCall(stage, [INT], INT), listed=False)
        list(AllCalls(self.task, tiers, 1, None, lambda _: [[0]]).all_results())

    @property
    def stats(self):
        (stats,) = self.task.compiler.functions.values()
        return stats


def same_in_both_tiers(source, takes, gives, rows, changes=(), in_stage=False):
    """Assert that `f` gives the same results, errors and counts in both tiers, at first and after each change.

    The module has the Counter COUNT. Returns the stats of the function where it was to be compiled.
    """
    tiers = [Running(mode, source, gives, takes=takes, COUNT=Counter()) for mode in ("never", "always")]
    for change in ["pass", *changes]:
        found = []
        for running in tiers:
            (running.change_in_stage if in_stage else running.change_in_driver)(change)
            with warnings.catch_warnings(action="error"):
                found.append([*running.outcomes(rows), running.scope["COUNT"]._unshared])
        for position, (interpreted, compiled) in enumerate(zip(*found, strict=True)):
            assert compiled == interpreted, f"after `{change}`, for {rows[position : position + 1] or 'the count'}"
    stats = tiers[1].stats
    assert "the compiler failed" not in (stats.reason or "")
    return stats
