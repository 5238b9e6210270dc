"""Reading numpy arrays from outside, and arithmetic on numpy's scalars.

Where numpy would wrap around or warn, the record is given up.
"""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from mapred.compiler.bounds import Bounds
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.library.integers import narrowed, within
from mapred.compiler.library.list_memory import position_in
from mapred.compiler.library.numbers import COMPARISONS, as_float, is_finite
from mapred.compiler.library.overloads import ANY, INTEGER, REAL, native
from mapred.compiler.types import FLOAT, INT, ArrayType, ListPointer, NumpyScalar, RecordType, WideInt
from mapred.compiler.values import Value, record, widened


def load_number(e: Emitter, address: Word, dtype: np.dtype[Any]) -> tuple[Word, ...]:
    """Load a number of this dtype from memory, as the words of its Python value. A uint64 takes two."""
    word = e.code.load(address, dtype.kind, dtype.itemsize)
    if dtype == np.uint64:
        return e.code.word(0), word
    return (word,)


def in_range(e: Emitter, number: Value, dtype: np.dtype[Any]) -> Value:
    """Give an int that `dtype` holds, or give the record up."""
    limits = np.iinfo(dtype)
    return within(e, number, Bounds(int(limits.min), int(limits.max)))


def require_finite_in(e: Emitter, real: Word, dtype: np.dtype[Any]) -> None:
    """Give the record up if a float's magnitude is past the largest of this dtype. A NaN passes."""
    magnitude = e.code.float_call("llvm.fabs.f64", real)
    e.guard(e.code.float_compare("ule", magnitude, float(np.finfo(dtype).max)))


@native(len, ArrayType)
def _length(e: Emitter, array: Value) -> Value:
    _, size, *_ = array.words
    return e.value(INT, size)


@native(np.ndarray.shape, ArrayType)
def _shape(e: Emitter, array: Value) -> Value:
    sizes = array.words[1::2]  # After the address, each axis has a size and a stride.
    return record([e.value(INT, size) for size in sizes])


@native(np.ndarray.size, ArrayType)
def _size(e: Emitter, array: Value) -> Value:
    return e.call(math.prod, _shape(e, array))


@native(operator.getitem, ArrayType, int)
def _item(e: Emitter, array: Value, index: Value) -> Value:
    """Index an array's first axis. That gives a number, or an array with the other axes."""
    start, size, stride, *other_axes = array.words
    address = start + position_in(e, index.word, size) * stride
    item = array.type.item
    if other_axes:
        return e.value(ArrayType(np.ndarray, item, array.type.axes - 1), address, *other_axes)
    return e.value(item, *load_number(e, address, np.dtype(item.python)))


@native(operator.getitem, ArrayType, RecordType)
def _item_at_indices(e: Emitter, array: Value, indices: Value) -> Value:
    if not issubclass(indices.type.python, tuple) or len(indices.fields) > array.type.axes:
        e.gives_up()
    for index in indices.fields:
        array = e.call(operator.getitem, array, e.call(_as_index, index))
    return array


@native(operator.index, NumpyScalar)
def _index(e: Emitter, number: Value) -> Value:
    if number.type.plain.python is not int:
        raise Unsupported(f"a {number.type} is not compiled as an index", "convert it with int()")
    return narrowed(e, plain(e, number))


def _as_index(index: Any) -> Any:
    """Convert one index of a tuple to an int. None and bools stay as they are, since numpy takes neither for one."""
    if index is None or type(index) is bool:
        return index
    return operator.index(index)


@native(operator.getitem, (ArrayType, ListPointer, RecordType, str, bytes), NumpyScalar)
def _item_at_numpy_index(e: Emitter, container: Value, index: Value) -> Value:
    return e.call(operator.getitem, container, _index(e, index))


@native(operator.setitem, list, NumpyScalar, ANY)
def _set_at_numpy_index(e: Emitter, items: Value, index: Value, item: Value) -> Value:
    return e.call(operator.setitem, items, _index(e, index), item)


# Scalars


@native(np.generic.item, NumpyScalar)
def plain(e: Emitter, number: Value) -> Value:
    """Give one of numpy's scalars as the Python number of the same value, and any other value as it is."""
    if isinstance(number.type, NumpyScalar):
        return Value(number.type.plain, number.words)
    return number


def _of_plain_numbers(function: Any, e: Emitter, number: Value) -> Value:
    return e.call(function, plain(e, number))


_AS_FOR_PYTHON = "sqrt exp log log2 log10 sin cos tan fabs isnan isinf isfinite radians"
_OF_MATH = [getattr(math, name) for name in _AS_FOR_PYTHON.split()]
for _function in bool, int, float, *_OF_MATH:
    native(_function, NumpyScalar)(partial(_of_plain_numbers, _function))
for _function in round, math.floor, math.ceil:
    native(_function, np.float64)(partial(_of_plain_numbers, _function))


def _cast(e: Emitter, number: Value, dtype: np.dtype[Any]) -> Value:
    """Convert a number to the Python number that `dtype` would hold for it, or give the record up."""
    if dtype.kind != "f":
        return in_range(e, plain(e, number), dtype)
    real = as_float(e, number, exactly=True)
    if dtype.itemsize == 4:  # float32
        require_finite_in(e, real, dtype)
        real = e.code.to_single_precision(real)
    return e.value(FLOAT, real)


def as_numpy(e: Emitter, number: Value, held_as: NumpyScalar) -> Value:
    """Give a number as one of numpy's scalars, if that holds it."""
    if held_as.python is np.uint64:
        e.ranges.note_reduced(number)
    cast = _cast(e, number, np.dtype(held_as.python))
    return Value(held_as, widened(e.code, cast, held_as.plain).words)


def _ignores_underflow() -> bool:
    return np.geterr()["under"] == "ignore"


def require_quiet_underflow(e: Emitter) -> None:
    """Refuse the function unless numpy ignores underflows, as it does by default."""
    if not e.watch.read("numpy's underflow", _ignores_underflow):
        raise Unsupported("numpy is set to report an underflow", "keep to its default")


def _operation(function: Any, e: Emitter, *operands: Value) -> Value:
    """Apply an operator to numbers of which some are numpy's. numpy itself tells the result's type, on samples."""
    samples = [each.type.python(1) for each in operands]
    common = np.result_type(*samples)
    compares = function in COMPARISONS or function is operator.ne
    if common.kind == "b" and not compares:
        raise Unsupported("arithmetic on numpy's bools is not compiled", "convert them with int()")
    if common.kind == "f":
        require_quiet_underflow(e)
    try:
        with np.errstate(all="ignore"):
            result_type = NumpyScalar.of(function(*samples).dtype)
    except TypeError:
        e.raises()

    if common.kind == "b" or (compares and common.kind != "f"):
        return Value(result_type, e.call(function, *(plain(e, each) for each in operands)).words)
    result = e.call(function, *(_cast(e, each, common) for each in operands))
    if compares:
        return Value(result_type, result.words)

    result = as_numpy(e, result, result_type)
    if result_type.plain is FLOAT:
        e.guard(is_finite(e, result.word))
    return result


_BINARY = operator.add, operator.sub, operator.mul, operator.truediv, operator.ne, *COMPARISONS
for _function in _BINARY:
    native(_function, NumpyScalar, (NumpyScalar, *REAL, WideInt))(partial(_operation, _function))
    native(_function, (*REAL, WideInt), NumpyScalar)(partial(_operation, _function))

_INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
for _name in "floordiv", "mod", "and_", "or_", "xor", "lshift", "rshift":
    _function = getattr(operator, _name)
    native(_function, _INTEGERS, (*_INTEGERS, *INTEGER))(partial(_operation, _function))
    native(_function, INTEGER, _INTEGERS)(partial(_operation, _function))

native(operator.pow, np.float64, (int, float))(partial(_operation, operator.pow))
for _function in abs, operator.neg:
    native(_function, NumpyScalar)(partial(_operation, _function))
