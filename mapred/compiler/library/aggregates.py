"""The builtins that make one value of any iterable: `in`, `any`, `all`, `sum`, `min` and `max`."""

import operator
import sys
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.library.iteration import Cursor, unordered
from mapred.compiler.library.objects import same_item
from mapred.compiler.library.overloads import (
    ANY,
    MISSING,
    PLAIN,
    exact_errors,
    inline,
    intrinsic,
    present,
    require,
)
from mapred.compiler.library.python_calls import unboxed
from mapred.compiler.types import (
    BOXED,
    FLOAT,
    INT,
    ListPointer,
    NumpyScalar,
    RecordType,
    TableType,
    Transient,
    Type,
    Union,
    alternatives_of,
    unify,
)
from mapred.compiler.values import Value

_SUM_IS_COMPENSATED = sys.version_info >= (3, 12)
_INTS_ARE_COMPENSATED = sys.version_info >= (3, 14)


@inline(operator.contains, (ListPointer, Transient, Cursor), ANY)
def search(items: Any, wanted: Any) -> Any:
    """Define `wanted in items` by going through the items."""
    return any(same_item(item, wanted) for item in items)


@exact_errors
@inline(any)
def _any(items: Any) -> Any:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@exact_errors
@inline(all)
def _all(items: Any) -> Any:
    return not any(not item for item in items)


@intrinsic(ANY)
def _as_number(e: Emitter, term: Value) -> Value:
    """Unbox a JSON value, whose class decides how it is added."""
    if BOXED not in alternatives_of(term.type):
        return term

    def without_box(each: Value) -> Value:
        return unboxed(e, each, unify(INT, FLOAT)) if each.type is BOXED else each

    return e.split(term, without_box)


@exact_errors
@inline(sum, ANY, (*PLAIN, NumpyScalar, list, tuple), keywords=["start"])
def _sum(items: Any, /, start: Any = 0) -> Any:
    """Add the items as Python does.

    From Python 3.12, that carries the rounding errors of floats along (Neumaier's way) and adds them at the end.
    """
    require(not isinstance(start, (str, bytes, bool)))
    total = start
    error = 0.0
    for term in items:
        item = _as_number(term)
        after = total + item
        if _SUM_IS_COMPENSATED and isinstance(total, float):
            if type(total) is float and (type(item) is float or (_INTS_ARE_COMPENSATED and isinstance(item, int))):
                real = float(item)
                error += _rounding_error(total, real, after)
            elif not isinstance(item, int):
                require(not error)
        total = after

    # `error - error` is 0 only if the error is finite.
    if _SUM_IS_COMPENSATED and type(total) is float and error and error - error == 0:
        return total + error
    return total


def _rounding_error(a: Any, b: Any, rounded_sum: Any) -> Any:
    """Give what was lost when `a + b` was rounded."""
    if abs(a) >= abs(b):
        return (a - rounded_sum) + b
    return (b - rounded_sum) + a


def _extreme(beats: Any, items: Any, key: Any, default: Any) -> Any:
    """Give the minimum or the maximum of the items. `beats` is `operator.lt` or `operator.gt`."""
    best = MISSING
    best_rank = MISSING
    for item in items:
        rank = item if key is None else key(item)
        if best is MISSING or beats(rank, present(best_rank, MISSING)):
            best = item
            best_rank = rank
    if best is MISSING:
        return present(default, MISSING, ValueError)
    return present(best, MISSING)


@intrinsic(ANY)
def _may_not_compare(e: Emitter, items: Value) -> Value:
    """Whether this may be a set of tuples such as `(1, None)`, of which only certain pairs cannot be compared."""

    def has_union(held_as: Type) -> bool:
        return isinstance(held_as, Union) or any(map(has_union, getattr(held_as, "fields", ())))

    keys = [each.key.type for each in alternatives_of(items.type) if isinstance(each, TableType)]
    records = [each for key in keys for each in alternatives_of(key) if isinstance(each, RecordType)]
    return e.constant(any(map(has_union, records)))


def _define_extreme(callee: Any, beats: Any) -> None:
    """Register `min` or `max`: of an iterable, of two values, and of several."""

    @exact_errors
    @inline(callee, keywords=["key", "default"])
    def of_items(items: Any, /, *, key: Any = None, default: Any = MISSING) -> Any:
        order_matters = key is not None or _may_not_compare(items)
        candidates = items if order_matters else unordered(items)
        return _extreme(beats, candidates, key, default)

    @inline(callee)
    def of_two(a: Any, b: Any) -> Any:
        return b if beats(b, a) else a

    @inline(callee, keywords=["key"])
    def of_several(a: Any, b: Any, /, *others: Any, key: Any = None) -> Any:
        return _extreme(beats, (a, b, *others), key, MISSING)


_define_extreme(min, operator.lt)
_define_extreme(max, operator.gt)
