"""Comparing compiled functions with the interpreter, row by row and with no MPI."""

import itertools
import linecache
import math
import textwrap
import warnings
from datetime import date, datetime, timedelta

import numpy as np

from mapred.kernels.runtime import Runtime
from mapred.types.annotations import datatype_for
from mapred.types.records import StructType
from mapred.udf.compiler.interface import RowCall
from mapred.udf.compiler.jit import machine_code
from mapred.udf.compiler.program import Program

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
import bisect, collections, dataclasses, enum, functools, heapq, itertools, math, operator, re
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
    program, arguments = Program(RowCall(function, takes.children, gives, many), "test", 1e6), takes.encode(rows)
    code, start, found = machine_code(program.code), 0, {}
    while start < len(rows):
        run = program.run(_RUNTIME, code.entry, arguments, start, len(rows), 1 << 22)
        results, handled = gives.decode(run.column), ~np.isin(np.arange(start, run.stop), run.odd)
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
