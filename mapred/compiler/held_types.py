"""How compiled code holds the values of a declared type."""

from collections.abc import Callable
from functools import partial

from mapred.compiler import types
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.python_calls import container_type
from mapred.compiler.types import NumpyScalar, RecordType, Scalar, Type, unify
from mapred.types.containers import MapType, SetType
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.enums import CategoricalType, EnumType
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, FLOAT, INT, BooleanType, FloatType, IntegerType
from mapred.types.strings import BINARY, TEXT
from mapred.types.temporal import DATE, DATETIME, DURATION

SCALAR_TYPES: dict[DataType, Scalar] = {
    BOOL: types.BOOL, INT: types.INT, FLOAT: types.FLOAT, TEXT: types.STR, BINARY: types.BYTES,
    DATE: types.DATE, DATETIME: types.DATETIME, DURATION: types.TIMEDELTA,
}  # fmt: skip


def held_type(e: Emitter, datatype: DataType) -> Type:
    """Give the type of the objects that a declared type decodes to."""
    return _built_from(e, datatype, partial(held_type, e))


def taken_type(e: Emitter, datatype: DataType) -> Type:
    """Give the type of the JSON values that a declared type takes."""
    if isinstance(datatype, FloatType):
        return unify(types.FLOAT, types.INT)
    if isinstance(datatype, IntegerType):
        return types.UINT64 if datatype.dtype.char in "LQ" else types.INT
    return _built_from(e, datatype, partial(taken_type, e))


def _built_from(e: Emitter, datatype: DataType, type_of_child: Callable[[DataType], Type]) -> Type:
    """Give the type that holds a declared type. `type_of_child` gives the types of its fields or items."""
    children = list(map(type_of_child, datatype.children))
    match datatype:
        case StructType():
            return RecordType.of(datatype.cls, children)
        case OptionalType():
            return unify(types.NONE, *children)
        case ListType() | SetType() | MapType():
            return container_type(e, datatype.cls, *children)
        case DecimalType():
            return types.DECIMAL
        case EnumType():
            return types.MemberType.of(datatype.cls)
        case CategoricalType():
            return unify(*(e.constant(member).type for member in datatype.members))
    if datatype in SCALAR_TYPES:
        return SCALAR_TYPES[datatype]
    if isinstance(datatype, BooleanType | IntegerType | FloatType):
        return NumpyScalar.of(datatype.dtype)
    raise Unsupported(f"a {datatype.name} can only be passed on", "convert it in an earlier stage")
