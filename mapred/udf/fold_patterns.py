"""The ways in which a plain reducer spells a sum, a minimum or a maximum: with Python's builtins, or as a loop."""

import ast
import builtins
import math
from collections.abc import Sequence
from types import FunctionType
from typing import NamedTuple

from mapred.batch.fold_table import Operation
from mapred.types.datatype import DataType
from mapred.types.records import StructType, is_named_tuple
from mapred.types.scalars import FLOAT

_OPERATIONS: tuple[Operation, ...] = "sum", "min", "max"


class _Update(NamedTuple):
    """A statement in a loop that folds an item into a variable."""

    variable: str
    operation: Operation
    item: ast.expr


class FoldPatterns:
    """Matches the syntax tree of a reducer, whose values are of type `value`, against those spellings.

    Both public methods give an operation for each field of the values, or None if the code does anything else.
    """

    def __init__(self, function: FunctionType, value: DataType) -> None:
        self._function = function
        self._record = value if isinstance(value, StructType) else None
        self._fields = value.children if self._record else [value]
        self._values = function.__code__.co_varnames[1]
        """The name of the reducer's parameter that holds a key's values."""

    def of_builtins(self, result: ast.expr) -> list[Operation] | None:
        """Match what a reducer returns, such as `sum(values)`."""
        parts = enumerate(self._parts(result))
        return self._for_all_fields([self._builtin_over(part, position) for position, part in parts])

    def of_loop(self, statements: Sequence[ast.stmt], *, is_streamed: bool) -> list[Operation] | None:
        """Match a body that sets some variables, updates each once for every value, and returns them."""
        match statements:
            case [*before, ast.For(target, ast.Name(self._values), body, []), ast.Return(ast.expr() as result)]:
                starts = _assigned(before)
                updates = {update.variable: update for update in map(self._update, body) if update}
                returned = [part.id if isinstance(part, ast.Name) else "" for part in self._parts(result)]
            case _:
                return None

        # Each statement updates a variable of its own, and the same variables are set, updated and returned.
        if len(updates) < len(body) or not starts.keys() == updates.keys() == set(returned):
            return None
        if not starts.keys().isdisjoint([self._values, *_names_in(target)]):
            return None
        if len(returned) != len(self._fields):
            return None

        operations = []
        for position, variable in enumerate(returned):
            _, operation, item = updates[variable]
            start = starts[variable]
            is_first_value = operation != "sum" and not is_streamed and self._is_first_value(start, position)
            starts_well = is_first_value or self._is_neutral(start, operation, position)
            if not (starts_well and self._picks(item, target, position)):
                return None
            operations.append(operation)
        return operations

    def _for_all_fields(self, found: Sequence[Operation | None]) -> list[Operation] | None:
        """Give the operations that were found if there is exactly one for each field, and else None."""
        operations = list(filter(None, found))
        return operations if len(operations) == len(found) == len(self._fields) else None

    def _global(self, node: ast.expr) -> object:
        """Give the global or the builtin that an expression names, or None if it names none."""
        code = self._function.__code__
        if not isinstance(node, ast.Name) or node.id in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            return None
        return self._function.__globals__.get(node.id, vars(builtins).get(node.id))

    def _builtin(self, callee: ast.expr) -> Operation | None:
        """Say which of Python's own `sum`, `min` and `max` an expression names, if any."""
        function = self._global(callee)
        for name in _OPERATIONS:
            if function is getattr(builtins, name):
                return name
        return None

    def _parts(self, result: ast.expr) -> Sequence[ast.expr]:
        """Split a returned expression into one for each field. It gives none if it cannot tell them apart."""
        match self._record, result:
            case None, _:
                return [result]
            case StructType(cls=cls), ast.Tuple(parts) if issubclass(cls, tuple):
                return parts
            case StructType(cls=cls, names=names), ast.Call(callee, parts, keywords) if is_named_tuple(cls):
                by_name = {keyword.arg: keyword.value for keyword in keywords}
                remaining = names[len(parts) :]
                if self._global(callee) is cls and by_name.keys() == set(remaining):
                    return [*parts, *(by_name[name] for name in remaining)]
        return ()

    def _builtin_over(self, node: ast.expr, position: int) -> Operation | None:
        """Match a call of `sum`, `min` or `max` over the field at this position of all the values."""
        match node:
            case ast.Call(callee, [items], []) if self._goes_over(items, position):
                return self._builtin(callee)
        return None

    def _goes_over(self, items: ast.expr, position: int) -> bool:
        """Tell whether these are all the values or, of records, their fields at this position."""
        match items:
            case ast.Name(name):
                return name == self._values and self._record is None
            case ast.GeneratorExp(item, [loop]) | ast.ListComp(item, [loop]) if not (loop.ifs or loop.is_async):
                return getattr(loop.iter, "id", "") == self._values and self._picks(item, loop.target, position)
        return False

    def _picks(self, item: ast.expr, target: ast.expr, position: int) -> bool:
        """Tell whether an item is the value that a loop has put in `target` or, of a record, this field."""
        record = self._record
        indexed = record is not None and issubclass(record.cls, tuple)
        match item, target:
            case ast.Name(name), ast.Name(whole):
                return name == whole and record is None
            case ast.Subscript(ast.Name(name), ast.Constant(int(index))), ast.Name(whole):
                return name == whole and indexed and index == position
            case ast.Attribute(ast.Name(name), field), ast.Name(whole) if record and is_named_tuple(record.cls):
                return name == whole and record.names[position : position + 1] == (field,)
            case ast.Name(name), ast.Tuple(targets) if record and indexed and len(targets) == len(record.children):
                names = [each.id for each in targets if isinstance(each, ast.Name)]
                return len(names) == len(targets) and names.count(name) == 1 and names.index(name) == position
        return False

    def _update(self, statement: ast.stmt) -> _Update | None:
        """Match a statement that adds an item to a variable, or keeps the lesser or the greater of the two.

        Of two equal values, such as 0.0 and -0.0, these spellings all keep the earlier one, as a kernel does.
        """
        match statement:
            case ast.AugAssign(ast.Name(variable), ast.Add(), item):
                return _Update(variable, "sum", item)
            case ast.Assign([ast.Name(variable)], ast.BinOp(ast.Name(same), ast.Add(), item)) if same == variable:
                return _Update(variable, "sum", item)
            case ast.Assign([ast.Name(variable)], ast.Call(callee, [ast.Name(same), item], [])) if same == variable:
                operation = self._builtin(callee)
                if operation and operation != "sum":
                    return _Update(variable, operation, item)
            case ast.If(
                ast.Compare(item, [ast.Lt() | ast.Gt() as operator], [ast.Name(same)]),
                [ast.Assign([ast.Name(variable)], assigned)],
                [],
            ) if same == variable and ast.dump(assigned) == ast.dump(item):
                operation = "min" if isinstance(operator, ast.Lt) else "max"
                return _Update(variable, operation, item)
        return None

    def _is_neutral(self, start: ast.expr, operation: Operation, position: int) -> bool:
        """Tell whether a variable starts from the number that changes no result, nor its type."""
        number = self._number(start)
        if operation == "min":
            return number == math.inf
        if operation == "max":
            return number == -math.inf
        # `repr` tells 0 from 0.0, -0.0 and False, which are all equal to it.
        return repr(number) == "0" or (repr(number) == "0.0" and self._fields[position] == FLOAT)

    def _number(self, node: ast.expr) -> float | None:
        """Evaluate a number that is written out, or one of the usual spellings of infinity. Give None for all else."""
        match node:
            case ast.Constant(int(number) | float(number)):
                return number
            case ast.UnaryOp(ast.USub(), operand):
                positive = self._number(operand)
                return None if positive is None else -positive
            case ast.Attribute(module, "inf") if self._global(module) is math:
                return math.inf
            case ast.Call(callee, [ast.Constant("inf" | "-inf" as text)], []) if self._global(callee) is float:
                return float(text)
        return None

    def _is_first_value(self, start: ast.expr, position: int) -> bool:
        """Tell whether a variable starts from `values[0]` or, of records, from its field at this position."""
        first = f"{self._values}[0]"
        if self._record is None:
            return ast.unparse(start) == first

        spellings = []
        if is_named_tuple(self._record.cls):
            spellings.append(f"{first}.{self._record.names[position]}")
        if issubclass(self._record.cls, tuple):
            spellings.append(f"{first}[{position}]")
        return ast.unparse(start) in spellings


def _assigned(statements: Sequence[ast.stmt]) -> dict[str, ast.expr]:
    """Give each variable's value, if the statements only assign to variables, and once to each."""
    found: list[tuple[ast.expr, ast.expr]] = []
    for statement in statements:
        match statement:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                found += zip(targets, values, strict=True)
            case ast.Assign(targets, value):
                found += [(target, value) for target in targets]
            case ast.AnnAssign(target, _, ast.expr() as value):
                found.append((target, value))
            case _:
                return {}
    starts = {target.id: value for target, value in found if isinstance(target, ast.Name)}
    return starts if len(starts) == len(found) else {}


def _names_in(target: ast.expr) -> list[str]:
    return [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
