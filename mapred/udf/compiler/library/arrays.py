"""Reading numpy arrays from outside, and arithmetic on numpy's scalars.

Where numpy would wrap around or warn, the record is given up.
"""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from mapred.udf.compiler.emitter import Emitter
from mapred.udf.compiler.interface import Unsupported
from mapred.udf.compiler.ir import LARGEST, Word
from mapred.udf.compiler.library.list_memory import position_in
from mapred.udf.compiler.library.numbers import COMPARISONS, as_float, is_finite
from mapred.udf.compiler.library.overloads import ANY, REAL, WHOLE, native
from mapred.udf.compiler.types import FLOAT, INT, ArrayType, ListType, NumpyScalar, RecordType
from mapred.udf.compiler.values import Value, record


def load_number(e: Emitter, address: Word, dtype: np.dtype[Any]) -> Word:
    word = e.code.load(address, dtype.kind, dtype.itemsize)
    if dtype == np.uint64:
        e.guard(word >= 0)
    return word


def require_in_range(e: Emitter, word: Word, dtype: np.dtype[Any]) -> None:
    if dtype != np.int64:
        e.guard(word.between(int(np.iinfo(dtype).min), min(int(np.iinfo(dtype).max), LARGEST)))


def require_finite_in(e: Emitter, real: Word, dtype: np.dtype[Any]) -> None:
    e.guard(e.code.float_compare("ule", e.code.float_call("llvm.fabs.f64", real), float(np.finfo(dtype).max)))


@native(len, ArrayType)
def _length(e: Emitter, array: Value) -> Value:
    return e.value(INT, array.words[1])


@native(np.ndarray.shape, ArrayType)
def _shape(e: Emitter, array: Value) -> Value:
    return record([e.value(INT, size) for size in array.words[1::2]])


@native(np.ndarray.size, ArrayType)
def _size(e: Emitter, array: Value) -> Value:
    return e.call(math.prod, _shape(e, array))


@native(operator.getitem, ArrayType, int)
def _item(e: Emitter, array: Value, index: Value) -> Value:
    start, size, stride, *others = array.words
    address, item = start + position_in(e, index.word, size) * stride, array.type.item
    if others:
        return e.value(ArrayType(np.ndarray, item, array.type.axes - 1), address, *others)
    return e.value(item, load_number(e, address, np.dtype(item.python)))


@native(operator.getitem, ArrayType, RecordType)
def _item_at_indices(e: Emitter, array: Value, indices: Value) -> Value:
    if not issubclass(indices.type.python, tuple) or len(indices.fields) > array.type.axes:
        e.gives_up()
    for index in indices.fields:
        array = e.call(operator.getitem, array, e.call(_as_index, index))
    return array


@native(operator.index, NumpyScalar)
def _index(e: Emitter, number: Value) -> Value:
    if number.type.plain is not INT:
        raise Unsupported(f"a {number.type} is not compiled as an index")
    return Value(INT, number.words)


def _as_index(index: Any) -> Any:
    return index if index is None or type(index) is bool else operator.index(index)


@native(operator.getitem, (ArrayType, ListType, RecordType, str, bytes), NumpyScalar)
def _item_at_numpy_index(e: Emitter, container: Value, index: Value) -> Value:
    return e.call(operator.getitem, container, _index(e, index))


@native(operator.setitem, list, NumpyScalar, ANY)
def _set_at_numpy_index(e: Emitter, items: Value, index: Value, item: Value) -> Value:
    return e.call(operator.setitem, items, _index(e, index), item)


# Scalars


@native(np.generic.item, NumpyScalar)
def _plain(e: Emitter, number: Value) -> Value:
    return Value(number.type.plain, number.words) if isinstance(number.type, NumpyScalar) else number


def _of_plain_numbers(function: Any, e: Emitter, number: Value) -> Value:
    return e.call(function, _plain(e, number))


_AS_FOR_PYTHON = "sqrt exp log log2 log10 sin cos tan fabs isnan isinf isfinite radians"
for _function in bool, int, float, *(getattr(math, name) for name in _AS_FOR_PYTHON.split()):
    native(_function, NumpyScalar)(partial(_of_plain_numbers, _function))
for _function in round, math.floor, math.ceil:
    native(_function, np.float64)(partial(_of_plain_numbers, _function))


def _cast(e: Emitter, number: Value, dtype: np.dtype[Any]) -> Value:
    """A number as a Python one that `dtype` holds."""
    if dtype.kind != "f":
        require_in_range(e, number.word, dtype)
        return Value(INT, number.words)
    real = as_float(e, number, exactly=True)
    if dtype.itemsize == 4:
        require_finite_in(e, real, dtype)
        real = e.code.to_single_precision(real)
    return e.value(FLOAT, real)


def _ignores_underflow() -> bool:
    return np.geterr()["under"] == "ignore"


def _operation(function: Any, e: Emitter, *operands: Value) -> Value:
    samples = [each.type.python(1) for each in operands]
    common = np.result_type(*samples)
    compares = function in COMPARISONS or function is operator.ne
    if common.kind == "b" and not compares:
        raise Unsupported("arithmetic on numpy's bools is not compiled")
    if common.kind == "f" and not e.watch.read("numpy's underflow", _ignores_underflow):
        raise Unsupported("numpy is set to report an underflow")
    with np.errstate(all="ignore"):
        result_type = NumpyScalar.of(function(*samples).dtype)
    if common.kind == "b" or (compares and common.kind != "f"):
        return Value(result_type, e.call(function, *(_plain(e, each) for each in operands)).words)
    result = e.call(function, *(_cast(e, each, common) for each in operands))
    if not compares:
        result = _cast(e, result, np.dtype(result_type.python))
        if result.type is FLOAT:
            e.guard(is_finite(e, result.word))
    return Value(result_type, result.words)


_BINARY = operator.add, operator.sub, operator.mul, operator.truediv, operator.ne, *COMPARISONS
for _function in _BINARY:
    native(_function, NumpyScalar, (NumpyScalar, *REAL))(partial(_operation, _function))
    native(_function, REAL, NumpyScalar)(partial(_operation, _function))
for _function in operator.floordiv, operator.mod, operator.and_, operator.or_, operator.xor:
    _INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32)
    native(_function, _INTEGERS, (*_INTEGERS, *WHOLE))(partial(_operation, _function))
    native(_function, WHOLE, _INTEGERS)(partial(_operation, _function))
native(operator.pow, np.float64, (int, float))(partial(_operation, operator.pow))
for _function in abs, operator.neg:
    native(_function, NumpyScalar)(partial(_operation, _function))
