"""numpy's functions on scalars. Those that IEEE 754 fixes are native. numpy computes the rest, in its own ways."""

import math
from functools import partial
from typing import Any

import numpy as np

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.arrays import as_numpy, plain, require_quiet_underflow
from mapred.compiler.library.numbers import as_float, is_finite
from mapred.compiler.library.overloads import INTEGER, native
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.types import FLOAT, NumpyScalar, WideInt
from mapred.compiler.values import Value

_NUMBER = (*INTEGER, float, NumpyScalar)
_INSTRUCTIONS: dict[Any, str] = {
    np.sqrt: "sqrt", np.floor: "floor", np.ceil: "ceil", np.trunc: "trunc", np.rint: "rint", np.fabs: "fabs",
    np.absolute: "fabs",
}  # fmt: skip
"""The functions that are one instruction of LLVM's, each with its name."""
_AS_IN_MATH: dict[Any, Any] = {np.isnan: math.isnan, np.isinf: math.isinf, np.isfinite: math.isfinite}
_OTHER_FUNCTIONS = (np.clip, np.round, np.around, np.sinc, np.nan_to_num)
_CLASSES = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64, np.float32, np.float64)


def _result_type(function: Any, numbers: tuple[Value, ...]) -> NumpyScalar:
    """Find the type that one of numpy's functions gives for these numbers, by calling it on samples."""
    if any(isinstance(each.type, WideInt) for each in numbers):
        raise Unsupported(f"{function.__name__} of an int past 64 bits is not compiled", "convert it with float()")
    try:
        with np.errstate(all="ignore"):
            sample = function(*(each.type.python(1) for each in numbers))
    except (TypeError, ValueError):
        sample = None
    if not isinstance(sample, np.generic):
        raise Unsupported(f"this call of {function.__name__} is not compiled", "use the math module")
    return NumpyScalar.of(sample.dtype)


def _of_scalars(function: Any, e: Emitter, *numbers: Value) -> Value:
    """Define one of numpy's functions for scalars."""
    result = _result_type(function, numbers)
    require_quiet_underflow(e)
    first = plain(e, numbers[0])
    if function in _AS_IN_MATH:
        return Value(result, e.call(_AS_IN_MATH[function], first).words)
    if function in _INSTRUCTIONS and result.python is np.float64:
        real = e.code.float_call(f"llvm.{_INSTRUCTIONS[function]}.f64", as_float(e, first))
        in_numpy = partial(_in_numpy, e, result, function, numbers)
        return e.choose(is_finite(e, real), lambda: e.value(result, real), in_numpy)
    return _in_numpy(e, result, function, numbers)


def _in_numpy(e: Emitter, result: NumpyScalar, function: Any, numbers: tuple[Value, ...]) -> Value:
    found = python_call(e, result.plain, partial(_without_warnings, function, result), *numbers)
    return Value(result, found.words)


@np.errstate(all="raise", under="ignore")  # The interpreter is to give the warning, at the user's line.
def _without_warnings(function: Any, result: NumpyScalar, *numbers: Any) -> Any:
    """Call numpy, and give a Python number. A warning or an unexpected type makes the caller give the record up."""
    found = function(*numbers)
    return found.item() if type(found) is result.python else None


def _converted(cls: type, e: Emitter, number: Value) -> Value:
    """Define the call of a scalar class, such as `np.int32(x)`."""
    value = plain(e, number)
    if value.type is FLOAT and not issubclass(cls, np.floating):
        value = e.call(int, value)
    return as_numpy(e, value, NumpyScalar(cls))


_UFUNCS = {each for each in vars(np).values() if isinstance(each, np.ufunc)}
for _function in *_UFUNCS, *_OTHER_FUNCTIONS:
    native(_function, _NUMBER)(partial(_of_scalars, _function))
for _cls in _CLASSES:
    native(_cls, _NUMBER)(partial(_converted, _cls))
