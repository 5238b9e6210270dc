"""The usual of the modules itertools, functools and operator, and the functions of math that take iterables."""

import functools
import itertools
import math
import operator
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.iteration import started
from mapred.compiler.library.overloads import ANY, MISSING, inline, native, present, require
from mapred.compiler.values import UNKNOWN, Value


@inline(itertools.pairwise)
def _pairwise(items: Any) -> Any:
    return _with_previous(started(items))


def _with_previous(items: Any) -> Any:
    previous = MISSING
    for item in items:
        if previous is not MISSING:
            yield present(previous, MISSING), item
        previous = item


@native(itertools.combinations, ANY, int)
def _combinations(e: Emitter, items: Value, length: Value) -> Value:
    if length.known != 2:
        raise Unsupported("combinations are compiled only for a constant length of 2", "write the loops")
    return e.call(_pairs, items)


def _pairs(items: Any) -> Any:
    pool = list(items)
    return ((pool[i], pool[j]) for i in range(len(pool)) for j in range(i + 1, len(pool)))


@inline(itertools.product)
def _product(first: Any, second: Any) -> Any:
    outer = list(first)
    inner = list(second)
    return ((a, b) for a in outer for b in inner)


@inline(itertools.chain)
def _chain(first: Any, second: Any, third: Any = MISSING) -> Any:
    yield from first
    yield from second
    if third is not MISSING:
        yield from third


@inline(itertools.chain.from_iterable)
def _flattened(iterables: Any) -> Any:
    return (item for items in iterables for item in items)


@inline(itertools.islice, ANY, int)
def _first_few(items: Any, count: Any) -> Any:
    require(count >= 0)
    return _at_most(started(items), count)


def _at_most(items: Any, count: Any) -> Any:
    if count:
        for item in items:
            yield item
            count -= 1
            if not count:
                return


@inline(itertools.accumulate)
def _accumulate(items: Any, function: Any = None) -> Any:
    return _running(started(items), operator.add if function is None else function)


def _running(items: Any, function: Any) -> Any:
    """Yield the running totals of the items."""
    total = MISSING
    for item in items:
        total = item if total is MISSING else function(present(total, MISSING), item)
        yield total


@inline(functools.reduce)
def _reduce(function: Any, items: Any, total: Any = MISSING) -> Any:
    for item in items:
        total = item if total is MISSING else function(present(total, MISSING), item)
    return present(total, MISSING)


def _getter(cls: Any, e: Emitter, *keys: Value) -> Value:
    """Make an `itemgetter` or an `attrgetter` while compiling."""
    if not keys or any(key.known is UNKNOWN for key in keys):
        raise Unsupported(f"{cls.__name__} is compiled only for constants", "write a lambda")
    return e.constant(_made(cls, *(key.known for key in keys)))


_made = functools.cache(lambda cls, *keys: cls(*keys))  # Each pass must find the same object.
for _cls in operator.itemgetter, operator.attrgetter:
    native(_cls, (int, str))(partial(_getter, _cls))


@inline(math.prod, keywords=["start"])
def _multiplied(numbers: Any, /, *, start: Any = 1) -> Any:
    for number in numbers:
        start = start * number
    return start


@inline(math.fsum)
def _exact_sum(numbers: Any) -> Any:
    """Add floats in Shewchuk's way: the sum is held exactly, as floats whose bits do not overlap, smallest first."""
    parts: Any = []
    for number in numbers:
        rest = _as_real(number)
        kept = 0
        for part in parts:
            total = rest + part
            lost = part - (total - rest) if abs(rest) >= abs(part) else rest - (total - part)
            if lost:
                parts[kept], kept = lost, kept + 1
            rest = total
        require(math.isfinite(rest))

        while len(parts) > kept:
            parts.pop()
        if rest:
            parts.append(rest)
    return _rounded_sum(parts)


def _as_real(number: Any) -> Any:
    """Convert a number to a float as the functions of `math` do. Unlike `float`, this takes no text."""
    return math.copysign(number, number)


def _rounded_sum(parts: Any) -> Any:
    """Round the exact sum of the parts that `_exact_sum` holds to one float."""
    total = parts.pop() if parts else 0.0
    lost = 0.0
    while parts and not lost:
        part = parts.pop()
        before = total
        total += part
        lost = part - (total - before)
    # If exactly half a step was lost, the smaller parts break the tie.
    if parts and (lost < 0) == (parts[-1] < 0) and total + 2 * lost - total == 2 * lost:
        total += 2 * lost
    return total


@inline(math.dist)
def _distance(first: Any, second: Any) -> Any:
    """Define `math.dist` in two or three dimensions. Any other number of them gives the record up."""
    gaps = [math.fabs(_as_real(a) - _as_real(b)) for a, b in zip(list(first), list(second), strict=True)]
    require(len(gaps) in (2, 3))
    if len(gaps) == 2:
        return math.hypot(gaps[0], gaps[1])
    return math.hypot(gaps[0], gaps[1], gaps[2])
