"""Taking a value as a declared type. One that the type's builder would refuse is left to the interpreter."""

import operator
from typing import Any, NoReturn

from mapred.compiler import types
from mapred.compiler.emitter import Emitter
from mapred.compiler.held_types import SCALAR_TYPES
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import SMALLEST, Word
from mapred.compiler.library import arrays, decimals, lists
from mapred.compiler.library.numbers import as_float
from mapred.compiler.types import BOOL, DECIMAL, FLOAT, INT, TIMEDELTA, NumpyScalar, RecordType, WideInt
from mapred.compiler.values import Value
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.enums import CategoricalType, EnumType
from mapred.types.records import StructType
from mapred.types.scalars import TRUTH, BooleanType, FloatType, IntegerType


def refuse(e: Emitter, value: Value, datatype: DataType) -> NoReturn:
    e.unpack_next_time(value)
    raise Unsupported(f"giving a {value.type} as {datatype.name} is not compiled", "convert it")


def stored_word(e: Emitter, value: Value, datatype: Any) -> Word:
    """Give the one word that a column of numbers, times or members holds for a value."""
    if datatype is TRUTH:
        return e.truth(value)
    held_as = value.type.plain if isinstance(value.type, NumpyScalar) else value.type
    if isinstance(datatype, CategoricalType):
        return _code(e, value, datatype)
    if isinstance(held_as, types.MemberType) and issubclass(held_as.python, int) and datatype.dtype.kind in "iuf":
        return stored_word(e, e.call(int, value), datatype)
    is_whole = held_as in (BOOL, INT) or isinstance(held_as, WideInt)
    if isinstance(datatype, IntegerType) and is_whole:
        return arrays.as_numpy(e, Value(held_as, value.words), NumpyScalar(datatype.dtype.type)).words[-1]
    if isinstance(datatype, FloatType) and (is_whole or held_as is FLOAT):
        real = as_float(e, value, exactly=True)
        if datatype.dtype.itemsize < 8:
            arrays.require_finite_in(e, real, datatype.dtype)
        return real
    if held_as is not (BOOL if isinstance(datatype, BooleanType) else SCALAR_TYPES.get(datatype)):
        refuse(e, value, datatype)
    if held_as is TIMEDELTA:
        e.guard(value.word.ne(SMALLEST))  # That is numpy's NaT.
    return value.word


def _code(e: Emitter, value: Value, datatype: CategoricalType) -> Word:
    members = datatype.members
    if isinstance(datatype, EnumType) and value.type.python is datatype.cls:
        codes = [members.index(member) for member in value.type.members]
        return e.call(operator.getitem, codes, Value(INT, value.words)).word
    of_class = {each: code for code, each in enumerate(members) if type(each) is value.type.python}
    if not of_class:
        refuse(e, value, datatype)
    return e.call(operator.getitem, of_class, value).word


def decimal_coefficient(e: Emitter, value: Value, datatype: DecimalType) -> tuple[Word, ...]:
    """Give the high and the low word that a column of decimals holds for a value."""
    number = arrays.plain(e, value)
    if number.type is not DECIMAL and number.type.python is not int and value.type is not BOOL:
        refuse(e, value, datatype)
    coefficient, fits = decimals.at_exponent(e, decimals.parts_of(e, number), -datatype.scale)
    e.guard(fits & decimals.has_digits(coefficient, datatype.precision))
    return coefficient.words


def record_fields(e: Emitter, value: Value, datatype: StructType) -> list[Value]:
    wanted = datatype.cls
    given = value.type.python
    if issubclass(wanted, tuple) and (given in (tuple, wanted) or (wanted is tuple and issubclass(given, tuple))):
        return lists.unpacked(e, value, len(datatype.children), None)
    if given is not wanted or not isinstance(value.type, RecordType):
        refuse(e, value, datatype)
    return value.fields
