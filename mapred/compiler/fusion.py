"""Consecutive stages as the body of one loop, with no column between them."""

from collections.abc import Callable, Sequence
from functools import partial

from mapred.compiler import types
from mapred.compiler.conversions import decimal_coefficient, record_fields, stored_word
from mapred.compiler.emitter import Emitter
from mapred.compiler.held_types import SCALAR_TYPES
from mapred.compiler.inputs import Inputs, is_mutable
from mapred.compiler.interface import FusedStage, Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.outputs import Outputs
from mapred.compiler.values import Value, record
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, FLOAT, INT, TRUTH
from mapred.types.strings import BINARY, TEXT

Fresh = Callable[[], Value]
"""A function that gives the current record with new lists each time, as each stage may change the lists it gets."""


class FusedBody:
    """Writes the code that takes one row through several stages, and appends what comes out to the outputs."""

    def __init__(self, e: Emitter, inputs: Inputs, outputs: Outputs) -> None:
        self._e = e
        self._inputs = inputs
        self._outputs = outputs

    def write(self, stages: Sequence[FusedStage], row: Word) -> None:
        """Write the code for one row of the input."""
        (first,) = self._inputs.arguments([stages[0].given], row)
        if self._outputs.gives_one and any(stage.method == "filter" for stage in stages):
            self._outputs.select(row)
        if is_mutable(first.type):
            self._through(stages, partial(self._inputs.load, stages[0].given, (0,), row))
        else:
            self._through(stages, lambda: first)

    def _through(self, stages: Sequence[FusedStage], fresh: Fresh) -> None:
        """Write the first of these stages for the record that `fresh` gives, and inside it the later ones."""
        if not stages:
            self._outputs.append(fresh())
            return
        e = self._e
        (method, given, call), *later = stages
        if call is None:
            field = 1 if method == "values" else 0
            self._through(later, lambda: fresh().fields[field])
            return
        assert call.gives
        gives = call.gives

        def go_on_with(result: Value) -> None:
            stored = self._stored(result, gives) if later else result

            def value() -> Value:
                return self._copied(stored) if later else stored

            if method == "map":
                self._through(later, value)
            else:  # key_by pairs the result with the record.
                self._through(later, lambda: record([value(), fresh()]))

        (takes,) = call.takes
        argument = fresh()
        if takes != given:
            argument = self._stored(argument, takes)
        result = e.call(call.function, argument)

        if method == "filter":
            verdict = result if gives is TRUTH else self._stored(result, gives)
            e.choose(e.truth(verdict), partial(self._through, later, fresh))
        elif call.many:
            e.each(result, go_on_with)
        else:
            go_on_with(result)

    def _copied(self, value: Value) -> Value:
        """Copy the lists inside a value that `_stored` gave."""
        if not is_mutable(value.type):
            return value
        if isinstance(value.type, types.Union):
            return self._e.split(value, self._copied)
        if isinstance(value.type, types.RecordType):
            return record(list(map(self._copied, value.fields)), value.type.python)
        return self._e.call(value.type.python, value)

    def _stored(self, value: Value, datatype: DataType) -> Value:
        """Give a value as it would come back from a column of a declared type. One that does not fit is given up."""
        source = self._inputs.field_of(value)
        if source and source.datatype == datatype:
            return value
        return self._e.split(value, partial(self._stored_alternative, datatype))

    def _stored_alternative(self, datatype: DataType, value: Value) -> Value:
        """Do what `_stored` does, for a value that is no union."""
        e = self._e
        if isinstance(datatype, OptionalType):
            return value if value.type is types.NONE else self._stored(value, datatype.inner)
        if value.type is types.NONE:
            e.raises()
        if isinstance(datatype, StructType):
            fields = record_fields(e, value, datatype)
            return record(list(map(self._stored, fields, datatype.children)), datatype.cls)
        if isinstance(datatype, DecimalType):
            high, low = decimal_coefficient(e, value, datatype)
            is_negative = high < 0
            return e.value(types.DECIMAL, high, low, -datatype.scale, is_negative)
        if isinstance(datatype, ListType) and _is_list_of_scalars(value.type, datatype):
            return value
        if datatype in (TEXT, BINARY) and value.type is SCALAR_TYPES[datatype]:
            return value
        if datatype in SCALAR_TYPES and datatype not in (TEXT, BINARY):
            return e.value(SCALAR_TYPES[datatype], stored_word(e, value, datatype))
        raise Unsupported(f"a {datatype.name} is not passed from one stage to the next")


def _is_list_of_scalars(held_as: types.Type, datatype: ListType) -> bool:
    """Tell whether the items of a list are sure to be of its declared type, with no conversion."""
    if not isinstance(held_as, types.ListPointer) or held_as.python is not datatype.cls:
        return False
    return datatype.item in (BOOL, INT, FLOAT, TEXT, BINARY) and held_as.item.type is SCALAR_TYPES[datatype.item]
