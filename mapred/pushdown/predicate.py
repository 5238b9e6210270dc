"""Whether the first stages of a pass drop all rows of which only the range of each field is known.

The functions are interpreted over those ranges. Wherever more than one thing is possible, each is tried in turn. The
rows are ruled out only if every such path drops its row, and meets nothing that could raise or have a side effect.
"""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any, TypeVar

from mapred.compiler.source import is_generator
from mapred.io.pushdown import Cases, Interval
from mapred.pushdown import intervals
from mapred.pushdown.intervals import EITHER, AnyLike, ends_of
from mapred.pushdown.scopes import (
    FunctionScope,
    Known,
    NotUnderstood,
    attribute_of,
    is_plain_tuple,
    member_of,
    statements_of,
)
from mapred.pushdown.shapes import Leaf, Record, is_taken_as, shape_of, tuple_of
from mapred.types.datatype import DataType
from mapred.types.fields import Field
from mapred.types.nested import OptionalType, required
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, FLOAT, INT, TRUTH
from mapred.types.strings import TEXT
from mapred.types.temporal import DATE, DATETIME
from mapred.udf.stage_node import StageNode

T = TypeVar("T")

_MOST_PATHS = 256
_CONSTRUCTORS = (date, datetime, time, timedelta, Decimal, range, int, float, str)
_TEXT_TO_TEXT = ("lower", "upper", "casefold", "strip", "lstrip", "rstrip")
_ALWAYS_FITTING: dict[DataType, type] = {BOOL: bool, FLOAT: float, DATE: date}
"""The declared types that take every value of their class."""
_DATE_PARTS = ("year", "month", "day")


class StagePredicate:
    """Tells whether the first stages of a pass may keep any of some rows.

    It looks the functions' variables up anew for each answer, as the functions themselves would.
    """

    def __init__(self, nodes: Sequence[StageNode], key_range: tuple[Any, Any] | None) -> None:
        """With a `key_range`, the nodes are all the stages, and pairs with other keys are dropped after them."""
        self._stages: list[tuple[StageNode, FunctionScope | None]] = []
        for node in nodes:
            scope = FunctionScope(node.closure) if node.closure else None
            self._stages.append((node, scope))
        self._key_range = key_range

    def __call__(self, record: DataType, cases: Callable[[int], Cases]) -> bool:
        """Tell whether any row may be needed, given the cases of each field. In doubt, the answer is yes."""
        choices: list[int] | None = []
        for _ in range(_MOST_PATHS):
            if choices is None:
                return False
            path = _Path(cases, choices)
            try:
                if self._is_kept(path, shape_of(record), first=0):
                    return True
            except Exception:  # It is NotUnderstood, or what Python would raise for some of the rows.
                return True
            choices = path.next_choices()
        return True

    def _is_kept(self, path: "_Path", record: Any, first: int) -> bool:
        """Tell whether a record gets through the stages from `first` on."""
        for position, (node, scope) in enumerate(self._stages[first:], first):
            if scope is None or node.types is None:
                key, value = record.fields
                record = value if node.method == "values" else key
                continue

            argument = path.declared(record, node.types.takes)
            call = _PathCall(path, scope, [argument], keywords={})
            gives = node.types.gives.datatype
            if node.types.gives.many:
                return any(self._is_kept(path, path.declared(each, gives), position + 1) for each in call.yielded())
            result = call.result()
            if node.method == "filter":
                verdict = result if gives is TRUTH else path.declared(result, gives)
                if not path.is_true(verdict):
                    return False
            elif node.method == "map":
                record = path.declared(result, gives)
            else:  # key_by pairs the result with the record.
                record = tuple_of(path.declared(result, gives), record)

        if self._key_range is None:
            return True
        key = path.value(record.fields[0])
        return True in intervals.compared(ast.Eq, key, Interval(*self._key_range))


class _Path:
    """One way through the functions. It repeats the given `choices`, and then always takes the first option."""

    def __init__(self, cases: Callable[[int], Cases], choices: list[int]) -> None:
        self._cases = cases
        self._choices = choices
        self._options: list[int] = []
        """How many options there were at each choice so far."""
        self._values: dict[int, Any] = {}
        """The case that each field has on this path, by the field's position."""
        self._truths: dict[int, tuple[bool, object]] = {}
        """The truth of each tested value, by its id. The value is kept too, so that its id is not reused."""

    def choose(self, options: Sequence[T]) -> T:
        """Pick the option that this path takes."""
        if len(options) == 1:
            return options[0]
        self._options.append(len(options))
        if len(self._choices) < len(self._options):
            self._choices.append(0)
        return options[self._choices[len(self._options) - 1]]

    def next_choices(self) -> list[int] | None:
        """Give the choices that start the next path, or None if this was the last."""
        for position in reversed(range(len(self._options))):
            if self._choices[position] + 1 < self._options[position]:
                return [*self._choices[:position], self._choices[position] + 1]
        return None

    def value(self, found: Any) -> Any:
        """Settle which of its cases a field has on this path. Any other value stays as it is."""
        if not isinstance(found, Leaf):
            return found
        if found.position not in self._values:
            cases = self._cases(found.position) or _any_value(found.datatype)
            case = self.choose(cases)
            self._values[found.position] = case if isinstance(case, Interval | AnyLike) else Known(case)
        return self._values[found.position]

    def is_true(self, found: Any) -> bool:
        """Choose a value's truth. An operand of `and` or `or` may be asked twice, and then gets the same answer."""
        value = self.value(found)
        if id(value) not in self._truths:
            self._truths[id(value)] = (self.choose(intervals.truth_of(value)), value)
        truth, _ = self._truths[id(value)]
        return truth

    def declared(self, found: Any, datatype: DataType) -> Any:
        """Give a value once it has been stored as a declared type. Unless it is sure to fit, raise NotUnderstood."""
        if isinstance(found, Leaf) and found.datatype == datatype:
            return found
        if isinstance(found, Record) and isinstance(datatype, StructType) and is_taken_as(found, datatype):
            return Record(tuple(map(self.declared, found.fields, datatype.children)), datatype)

        value = self.value(found)
        least, greatest = ends_of(value)
        inner = required(datatype)
        is_null = least is None and inner is not datatype
        is_int = inner == INT and type(least) is int and INT.least <= least <= greatest <= INT.most
        is_text = inner == TEXT and type(least) is str and (not isinstance(value, Known) or least.isascii())
        if not (is_null or is_int or is_text or type(least) is _ALWAYS_FITTING.get(inner)):
            raise NotUnderstood
        return value


@cache
def _any_value(datatype: DataType) -> Cases:
    """Give the cases of a field of which only the type is known."""
    inner = required(datatype)
    nulls = [None] if isinstance(datatype, OptionalType) else []
    if inner == INT:
        return [Interval(INT.least, INT.most), *nulls]
    if inner in (DATE, DATETIME):
        times: Any = inner
        return [Interval(times.restore(times.least), times.restore(times.most)), *nulls]
    (example,) = inner.decode(Field("", inner).placeholders(1))
    is_float = getattr(inner, "dtype", "") in ("f2", "f4", "f8")
    nans = [type(example)(math.nan)] if is_float else []
    return [AnyLike(example), *nans, *nulls]


class _PathCall:
    """One call of a function on one path."""

    def __init__(self, path: _Path, scope: FunctionScope, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
        self._path = path
        self._scope = scope
        self._variables = scope.arguments(arguments, keywords)
        self._returned: Any = None

    def result(self) -> Any:
        """Interpret a function that is no generator, and give what it returns."""
        if is_generator(self._scope.definition):
            raise NotUnderstood
        list(self._run(statements_of(self._scope.definition)))
        return Known(None) if self._returned is None else self._returned

    def yielded(self) -> Iterator[Any]:
        """Interpret a generator lazily, and give what it yields."""
        if not is_generator(self._scope.definition):
            raise NotUnderstood
        return self._run(statements_of(self._scope.definition))

    def _run(self, statements: Sequence[ast.stmt]) -> Iterator[Any]:
        """Interpret statements until one returns, and yield what they yield."""
        for statement in statements:
            match statement:
                case ast.Pass() | ast.Expr(ast.Constant()):
                    pass
                case ast.Return(value):
                    self._returned = self._found(value) if value else Known(None)
                case ast.Expr(ast.Yield(ast.expr() as value)):
                    yield self._found(value)
                case ast.If(test, body, orelse):
                    taken = body if self._holds(test) else orelse
                    yield from self._run(taken)
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self._found(value))
                case _:
                    raise NotUnderstood
            if self._returned is not None:
                return

    def _assign(self, target: ast.expr, found: Any) -> None:
        match target, found:
            case ast.Name(name), _ if self._scope.variable(name) is None:
                self._variables[name] = found
            case ast.Tuple(targets), Record(fields, kind) if is_plain_tuple(kind):
                for each, field in zip(targets, fields, strict=True):
                    self._assign(each, field)
            case _:
                raise NotUnderstood

    def _holds(self, test: ast.expr) -> bool:
        """Tell whether a condition is true on this path."""
        return self._path.is_true(self._found(test))

    def _value(self, node: ast.expr) -> Any:
        """Evaluate an expression as `_found` does, and replace a field by its case on this path."""
        return self._path.value(self._found(node))

    def _constant(self, node: ast.expr) -> Any:
        """Evaluate an expression to a Python object, or raise NotUnderstood if that is not known exactly."""
        found = self._value(node)
        if isinstance(found, Record) and found.kind.cls is tuple and all(isinstance(f, Known) for f in found.fields):
            return tuple(field.value for field in found.fields)  # type: ignore[union-attr]
        if not isinstance(found, Known):
            raise NotUnderstood
        return found.value

    def _found(self, node: ast.expr) -> Any:
        """Evaluate an expression to a field, a record, or one of the values of `intervals`."""
        path = self._path
        match node:
            case ast.Constant(value):
                return Known(value)
            case ast.Name(name):
                return self._variables.get(name) or _required(self._scope.outer(name))
            case ast.Tuple(parts):
                return tuple_of(*map(self._found, parts))
            case ast.Attribute(value, name):
                return self._attribute(self._value(value), name)
            case ast.Subscript(value, index):
                return _item(self._value(value), self._constant(index))
            case ast.Compare(left, operators, rights):
                return Known(self._chain_holds(left, operators, rights))
            case ast.BoolOp(operator, [*operands, last]):
                for operand in operands:
                    found = self._found(operand)
                    is_true = path.is_true(found)
                    if is_true == isinstance(operator, ast.Or):
                        return found
                return self._found(last)
            case ast.UnaryOp(ast.Not(), operand):
                return Known(not self._holds(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return path.choose(intervals.calculated(ast.Mult, self._value(operand), Known(-1)))
            case ast.BinOp(left, operator, right):
                return path.choose(intervals.calculated(type(operator), self._value(left), self._value(right)))
            case ast.IfExp(test, body, orelse):
                taken = body if self._holds(test) else orelse
                return self._found(taken)
            case ast.Call(ast.Attribute(value, name), arguments, keywords):
                return self._method(self._value(value), name, arguments, keywords)
            case ast.Call(callee, arguments, keywords):
                return self._called(self._constant(callee), list(map(self._found, arguments)), keywords)
        raise NotUnderstood

    def _chain_holds(self, first: ast.expr, operators: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> bool:
        """Tell whether a chain of comparisons such as `a < b < c` is true on this path."""
        left = self._value(first)
        for operator, node in zip(operators, others, strict=True):
            is_negated = isinstance(operator, ast.NotIn | ast.IsNot)
            is_membership = isinstance(operator, ast.In | ast.NotIn)
            if is_membership and isinstance(node, ast.Set | ast.List | ast.Tuple):
                right = Known(list(map(self._constant, node.elts)))
            else:
                right = self._value(node)

            if is_membership:
                outcomes = intervals.contained(left, right)
            elif isinstance(operator, ast.Is | ast.IsNot):
                outcomes = _identical(left, right)
            else:
                outcomes = intervals.compared(type(operator), left, right)
            if self._path.choose(outcomes) == is_negated:
                return False
            left = right
        return True

    def _attribute(self, found: Any, name: str) -> Any:
        """Evaluate an attribute of a known object, of a record or of a date."""
        if isinstance(found, Known):
            return attribute_of(found.value, name)
        if isinstance(found, Record):
            member = member_of(found.kind, name)
            if isinstance(member, int):
                return found.fields[member]
            return self._called(member.fget, [found], keywords=[])  # type: ignore[union-attr]
        return _date_part(found, name)

    def _method(self, found: Any, name: str, nodes: Sequence[ast.expr], keywords: Sequence[ast.keyword]) -> Any:
        """Evaluate a call of a method of a record, of a known object or of a str."""
        arguments = list(map(self._found, nodes))
        if isinstance(found, Record):
            return self._called(member_of(found.kind, name), [found, *arguments], keywords)
        if isinstance(found, Known) and type(found.value) is not str:
            if name == "fromisoformat" and found.value in (date, datetime) and len(nodes) == 1 and not keywords:
                return Known(found.value.fromisoformat(self._constant(nodes[0])))
            return self._called(attribute_of(found.value, name).value, arguments, keywords)

        least, _ = ends_of(found)
        if type(least) is not str or keywords:
            raise NotUnderstood
        match name, list(map(self._path.value, arguments)):
            case "startswith", [prefix]:
                return Known(self._path.choose(intervals.started_with(found, prefix)))
            case "endswith", [Known(str(suffix))]:
                outcomes = [found.value.endswith(suffix)] if isinstance(found, Known) else EITHER
                return Known(self._path.choose(outcomes))
            case _, [] if name in _TEXT_TO_TEXT:
                if isinstance(found, Known):
                    return Known(getattr(found.value, name)())
                return AnyLike("")
        raise NotUnderstood

    def _called(self, callee: Any, arguments: list[Any], keywords: Sequence[ast.keyword]) -> Any:
        """Evaluate a call of a constructor on known values, of `len` on text, or of one of the user's functions."""
        named = {each.arg or "**": self._found(each.value) for each in keywords}
        if any(callee is each for each in _CONSTRUCTORS):
            named_values = {name: _plain(self._path.value(each)) for name, each in named.items()}
            values = [_plain(self._path.value(each)) for each in arguments]
            return Known(callee(*values, **named_values))
        if callee is len and len(arguments) == 1:
            least, _ = ends_of(self._path.value(arguments[0]))
            if type(least) in (str, bytes):
                return Interval(0, INT.most)

        if not callable(callee):
            raise NotUnderstood
        scope = FunctionScope(self._scope.closure, callee, caller=self._scope)
        return _PathCall(self._path, scope, arguments, named).result()


def _date_part(found: object, name: str) -> Interval:
    """Give an interval that holds the year, the month or the day of a date that is not known exactly."""
    least, greatest = ends_of(found)
    if not isinstance(least, date) or name not in _DATE_PARTS:
        raise NotUnderstood
    if isinstance(found, AnyLike):
        return Interval(1, date.max.year)
    larger_parts = _DATE_PARTS.index(name)
    if least.timetuple()[:larger_parts] == greatest.timetuple()[:larger_parts]:
        return Interval(getattr(least, name), getattr(greatest, name))
    return Interval(1, 31)


def _required(found: Known | None) -> Known:
    if found is None:
        raise NotUnderstood
    return found


def _plain(found: object) -> Any:
    """Give the object in a Known, if a constructor can take it without running the user's code."""
    if not isinstance(found, Known) or isinstance(found.value, Enum):
        raise NotUnderstood
    return ends_of(found)[0]


def _item(found: object, index: object) -> Any:
    """Evaluate `found[index]`, for a tuple of fields or a known container."""
    if isinstance(found, Record) and is_plain_tuple(found.kind) and type(index) is int:
        return found.fields[index]
    if isinstance(found, Known) and type(found.value) in (dict, list, tuple) and intervals.is_plain(index):
        return Known(found.value[index])
    raise NotUnderstood


def _identical(left: Any, right: Any) -> list[bool]:
    """Give the outcomes of `left is right`.

    Only None, bools and the members of enums are sure to be one object whenever they are equal.
    """
    if not isinstance(right, Known) or not (right.value is None or isinstance(right.value, bool | Enum)):
        raise NotUnderstood
    if isinstance(left, Known):
        return [left.value is right.value]
    return [False] if right.value is None else EITHER
