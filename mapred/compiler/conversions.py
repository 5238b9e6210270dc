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
    """Raise Unsupported for a value that cannot be given as a declared type."""
    e.unpack_next_time(value)
    raise Unsupported(f"giving a {value.type} as {datatype.name} is not compiled", "convert it")


def stored_word(e: Emitter, value: Value, datatype: Any) -> Word:
    """Give the one word that a column of numbers, times or members holds for a value."""
    if datatype is TRUTH:
        return e.truth(value)
    held_as = value.type.plain if isinstance(value.type, NumpyScalar) else value.type
    if isinstance(datatype, CategoricalType):
        return _category_code(e, value, datatype)
    if isinstance(held_as, types.MemberType) and issubclass(held_as.python, int) and datatype.dtype.kind in "iuf":
        return stored_word(e, e.call(int, value), datatype)

    is_integer = held_as in (BOOL, INT) or isinstance(held_as, WideInt)
    if isinstance(datatype, IntegerType) and is_integer:
        number = arrays.as_numpy(e, Value(held_as, value.words), NumpyScalar(datatype.dtype.type))
        return number.words[-1]
    if isinstance(datatype, FloatType) and (is_integer or held_as is FLOAT):
        real = as_float(e, value, exactly=True)
        if datatype.dtype.itemsize < 8:
            arrays.require_finite_in(e, real, datatype.dtype)
        return real

    expected = BOOL if isinstance(datatype, BooleanType) else SCALAR_TYPES.get(datatype)
    if held_as is not expected:
        refuse(e, value, datatype)
    if held_as is TIMEDELTA:
        e.guard(value.word.ne(SMALLEST))  # That is numpy's NaT.
    return value.word


def _category_code(e: Emitter, value: Value, datatype: CategoricalType) -> Word:
    """Give the position of a value among the members of an Enum or a Literal."""
    members = datatype.members
    if isinstance(datatype, EnumType) and value.type.python is datatype.cls:
        codes = [members.index(member) for member in value.type.members]
        return e.call(operator.getitem, codes, Value(INT, value.words)).word
    code_by_member = {each: code for code, each in enumerate(members) if type(each) is value.type.python}
    if not code_by_member:
        refuse(e, value, datatype)
    return e.call(operator.getitem, code_by_member, value).word


def decimal_coefficient(e: Emitter, value: Value, datatype: DecimalType) -> tuple[Word, ...]:
    """Give the high and the low word that a column of decimals holds for a value."""
    number = arrays.plain(e, value)
    if number.type is not DECIMAL and number.type.python is not int and value.type is not BOOL:
        refuse(e, value, datatype)
    coefficient, fits = decimals.at_exponent(e, decimals.parts_of(e, number), -datatype.scale)
    e.guard(fits & decimals.has_digits(coefficient, datatype.precision))
    return coefficient.words


def record_fields(e: Emitter, value: Value, datatype: StructType) -> list[Value]:
    """Give a value for each field of a declared record. A plain tuple and a NamedTuple may stand for each other."""
    wanted = datatype.cls
    given = value.type.python
    if wanted is tuple:
        is_unpacked = issubclass(given, tuple)
    else:
        is_unpacked = issubclass(wanted, tuple) and given in (tuple, wanted)
    if is_unpacked:
        return lists.unpacked(e, value, len(datatype.children), star=None)
    if given is not wanted or not isinstance(value.type, RecordType):
        refuse(e, value, datatype)
    return value.fields
