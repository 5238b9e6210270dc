"""Which fields of the input a function uses, and which it only passes on.

Whatever is not understood counts as a use of every field that goes into it. Branches and the order of statements are
ignored, so a variable stands for all that is ever assigned to it.
"""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from inspect import ismodule
from types import FunctionType
from typing import Any

from mapred.batch.batch import pairs
from mapred.compiler.source import is_generator
from mapred.pushdown.scopes import (
    FunctionScope,
    Known,
    NotUnderstood,
    attribute_of,
    is_plain_tuple,
    member_of,
    statements_of,
)
from mapred.pushdown.shapes import Leaf, Many, Record, Shape, has_fields, is_taken_as, leaves_in, tuple_of
from mapred.types.datatype import DataType
from mapred.types.records import StructType, is_named_tuple
from mapred.udf.closure import Closure

_MOST_CALLS = 200
_KEEPING_ITEMS = (list, iter, reversed)
_ORDERING = (sorted, min, max)
_NAMES_IN_TEXT = r"(?<=@)\w+|\w+(?=\.\w|\[)"
"""A pattern for the words of a string that may name variables: those after an @, or before an attribute or an index."""


class FieldUses:
    """Gathers the fields of the input that the functions of one pass use."""

    def __init__(self, rebound: Collection[object]) -> None:
        """`rebound` has the keys of the variables that those functions assign, which may come to hold anything."""
        self.rebound = rebound
        self.used: set[int] = set()
        """The positions of the fields that were found to be used."""
        self._calls = 0

    def use(self, *shapes: object) -> None:
        """Count all the fields in these shapes as used."""
        for shape in shapes:
            self.used.update(leaves_in(shape))

    def declared(self, shape: Shape, datatype: DataType) -> Shape:
        """Give the shape of a value once it has been stored as a declared type.

        A field that must be converted counts as used, since the conversion may refuse it.
        """
        if isinstance(shape, Leaf) and shape.datatype == datatype:
            return shape
        if isinstance(shape, Record) and isinstance(datatype, StructType) and is_taken_as(shape, datatype):
            return Record(tuple(map(self.declared, shape.fields, datatype.children)), datatype)
        self.use(shape)
        return None

    def result_of(self, closure: Closure, *arguments: Shape) -> Shape:
        """Follow a call of a stage's or a step's function, and give the shape of its result."""
        try:
            return self.call(FunctionScope(closure), arguments, {})
        except NotUnderstood:
            self.use(*arguments)
            return None

    def call(self, scope: FunctionScope, arguments: Sequence[Shape], keywords: Mapping[str, Shape]) -> Shape:
        """Follow one call, and give the shape of its result. Past too many calls, this raises NotUnderstood."""
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise NotUnderstood
        return _TracedCall(self, scope, scope.arguments(arguments, keywords)).result()


class _TracedCall:
    """One call of a function. The names of its inner functions and comprehensions count as its own."""

    def __init__(self, uses: FieldUses, scope: FunctionScope, arguments: Mapping[str, Any]) -> None:
        self._uses = uses
        self._scope = scope
        self._variables: dict[str, Shape] = {}
        """The shape of each variable that holds a field. The function's results are under `return` and `yield`."""
        self._outer_names: set[str] = set()
        """The names that the function declares as global or nonlocal."""
        for name, value in arguments.items():
            if not isinstance(value, Known):
                self._keep(name, value)

    def result(self) -> Shape:
        """Go through the body until no further variable gets a shape, and give the shape of the result."""
        known = -1
        while known < len(self._variables):  # A variable may be read above the line that assigns it.
            known = len(self._variables)
            for statement in statements_of(self._scope.definition):
                self._statement(statement)
        if is_generator(self._scope.definition):
            self._uses.use(self._variables.get("return"))
            return Many("items", self._variables.get("yield"))
        return self._variables.get("return")

    def _keep(self, name: str, shape: Shape) -> None:
        """Assign a shape to a variable, which keeps the first that has a field. The fields of others count as used."""
        if not has_fields(shape):
            return
        if name in self._outer_names:
            self._uses.use(shape)
            return
        kept = self._variables.setdefault(name, shape)
        if kept != shape:
            self._uses.use(shape)

    def _consume(self, *nodes: ast.AST | None) -> None:
        """Trace these nodes, and count the fields in the value of each expression as used."""
        for node in filter(None, nodes):
            if isinstance(node, ast.expr):
                self._uses.use(self._shape(node))
            elif isinstance(node, ast.stmt):
                self._statement(node)
            else:
                self._consume(*ast.iter_child_nodes(node))

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Return(ast.expr() as value):
                self._keep("return", self._shape(value))
            case ast.Expr(value):
                self._shape(value)
            case ast.Assign(targets, value):
                shape = self._shape(value)
                for target in targets:
                    self._assign(target, shape)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._shape(value))
            case ast.For(target, items, body, orelse):
                self._assign(target, self._item_of(self._shape(items)))
                self._consume(*body, *orelse)
            case ast.Global(names) | ast.Nonlocal(names):
                self._outer_names.update(names)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._consume_names(node)
            case _:
                self._consume(*ast.iter_child_nodes(node))

    def _consume_names(self, definition: ast.AST) -> None:
        """Count each variable that an inner definition names as wholly used, since it is not traced."""
        for node in ast.walk(definition):
            if isinstance(node, ast.Name):
                self._uses.use(self._variables.get(node.id))

    def _assign(self, target: ast.expr, shape: Shape) -> None:
        match target, shape:
            case ast.Name(name), _:
                self._keep(name, shape)
            case ast.Tuple(targets) | ast.List(targets), Record(fields, kind) if _unpacks(kind, targets, fields):
                for each, field in zip(targets, fields, strict=True):
                    self._assign(each, field)
            case _:
                self._uses.use(shape)
                self._consume(*ast.iter_child_nodes(target))

    def _item_of(self, shape: Shape) -> Shape:
        """Give the shape of the items of a loop over a value."""
        if isinstance(shape, Many) and shape.container != "groups":
            return shape.item
        self._uses.use(shape)
        return None

    def _shape(self, node: ast.expr) -> Shape:
        """Trace an expression, and give the shape of its value."""
        match node:
            case ast.Name(name):
                return self._variables.get(name)
            case ast.Constant(str(text)):  # A library may look into its caller, as in frame.query("size > @row.size").
                for name in re.findall(_NAMES_IN_TEXT, text):
                    self._uses.use(self._variables.get(name))
            case ast.Tuple(parts) if not _has_star(parts):
                return tuple_of(*map(self._shape, parts))
            case ast.Attribute(value, name):
                return self._attribute(self._shape(value), name)
            case ast.Subscript(value, index):
                return self._subscript(self._shape(value), index)
            case ast.Call(_, arguments) if not _has_star(arguments):
                return self._call(node)
            case ast.NamedExpr(target, value):
                shape = self._shape(value)
                self._assign(target, shape)
                return shape
            case ast.IfExp(test, body, orelse):
                self._consume(test)
                name = f"choice {node.lineno} {node.col_offset}"  # Both arms are assigned to a made-up variable.
                self._keep(name, self._shape(body))
                self._keep(name, self._shape(orelse))
                return self._variables.get(name)
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                shape = self._shape(left)
                if isinstance(shape, Leaf):  # Whether a record or a list is None does not depend on its fields.
                    self._uses.use(shape)
            case ast.Yield(ast.expr() as value):
                self._keep("yield", self._shape(value))
            case ast.YieldFrom(items):
                self._keep("yield", self._item_of(self._shape(items)))
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                self._loops(loops)
                return Many("items", self._shape(item))
            case ast.SetComp(item, loops):
                self._loops(loops)
                self._consume(item)
            case ast.DictComp(key, value, loops):
                self._loops(loops)
                self._consume(key, value)
            case _:
                self._consume(*ast.iter_child_nodes(node))
        return None

    def _loops(self, loops: Sequence[ast.comprehension]) -> None:
        """Trace the `for` and `if` clauses of a comprehension."""
        for loop in loops:
            self._assign(loop.target, self._item_of(self._shape(loop.iter)))
            self._consume(*loop.ifs)

    def _attribute(self, shape: Shape, name: str) -> Shape:
        if isinstance(shape, Record):
            with suppress(NotUnderstood):
                member = member_of(shape.kind, name)
                if isinstance(member, int):
                    return shape.fields[member]
                if isinstance(member, property):
                    return self._followed(member.fget, [shape], {})
        self._uses.use(shape)
        return None

    def _subscript(self, shape: Shape, index: ast.expr) -> Shape:
        position = _literal(index)
        match shape:
            case Record(fields, kind) if is_plain_tuple(kind) and position in range(-len(fields), len(fields)):
                return fields[int(position)]
            case Many("batch", Record(fields, kind)) if position in kind.names:
                return Many("batch", fields[kind.names.index(position)])
            case Many("batch") if isinstance(index, ast.Slice | ast.Compare):
                self._consume(index)
                return shape
            case Many("items", item) if isinstance(index, ast.Slice) or type(position) is int:
                self._consume(index)
                return shape if isinstance(index, ast.Slice) else item
        self._consume(index)
        self._uses.use(shape)
        return None

    def _call(self, node: ast.Call) -> Shape:
        arguments = list(map(self._shape, node.args))
        options = {each.arg or "**": each.value for each in node.keywords}
        callee = self._known(node.func)
        if callee is None and isinstance(node.func, ast.Attribute):
            return self._method(self._shape(node.func.value), node.func.attr, arguments, options)
        self._consume(node.func)
        if callee is not None and any(map(has_fields, arguments)):
            with suppress(NotUnderstood):
                return self._known_call(callee.value, arguments, options)
        self._uses.use(*arguments)
        self._consume(*options.values())
        return None

    def _known_call(self, callee: Any, arguments: list[Shape], options: dict[str, ast.expr]) -> Shape:
        """Trace a call of a known object: a builtin that is understood, a NamedTuple or a user's function."""
        match arguments:
            case [Many()] if callee is len:
                return None
            case [Many("items") as items] if any(callee is each for each in _KEEPING_ITEMS):
                return items
            case [Many("items", item)] if callee is next:
                return item
            case [Many("items", item) as items] if any(callee is each for each in _ORDERING):
                self._order(item, options)
                return items if callee is sorted else item
            case [first, second] if callee is pairs and not options:
                return Many("batch", tuple_of(self._rows_of(first), self._rows_of(second)))
        if is_named_tuple(callee) and len(arguments) == len(callee._fields) and not options:
            return Record(tuple(arguments), StructType((), callee, callee._fields))
        return self._followed(callee, arguments, options)

    def _rows_of(self, shape: Shape) -> Shape:
        """Give the shape of the rows of a Batch. Any other value counts as used."""
        if isinstance(shape, Many) and shape.container == "batch":
            return shape.item
        self._uses.use(shape)
        return None

    def _method(self, shape: Shape, name: str, arguments: list[Shape], options: dict[str, ast.expr]) -> Shape:
        """Trace a call of the method `name` on a value of this shape."""
        match shape, name, arguments:
            case Many("items", item), "sort", []:
                self._order(item, options)
                return None
            case Many("batch", Record((first, second))), "unzip", []:
                return tuple_of(Many("batch", first), Many("batch", second))
            case Many("groups"), "count", [] if not options:
                return None
            case Record(_, kind), _, _ if not options:
                with suppress(NotUnderstood):
                    method = member_of(kind, name)
                    if isinstance(method, FunctionType):
                        self._uses.use(*arguments)  # The variable may also hold an object of another class.
                        without_fields = [None] * len(arguments)
                        return self._followed(method, [shape, *without_fields], {})
        self._uses.use(shape, *arguments)
        self._consume(*options.values())
        return None

    def _order(self, item: Shape, options: Mapping[str, ast.expr]) -> None:
        """Trace a sort, a `min` or a `max`. Its items are used whole, unless `key=` is a lambda."""
        self._consume(*(value for name, value in options.items() if name != "key"))
        key = options.get("key")
        if isinstance(key, ast.Lambda) and len(key.args.args) == 1 and not key.args.posonlyargs:
            self._keep(key.args.args[0].arg, item)
        else:
            self._uses.use(item)
        self._consume(key)

    def _followed(self, function: object, arguments: Sequence[Shape], options: Mapping[str, ast.expr]) -> Shape:
        """Follow a call into another of the user's functions, and give the shape of its result."""
        keywords = {name: self._shape(value) for name, value in options.items()}
        scope = FunctionScope(self._scope.closure, function, caller=self._scope)
        return self._uses.call(scope, arguments, keywords)

    def _known(self, node: ast.expr) -> Known | None:
        """Find the object that a name, or a module's attribute, stands for throughout the pass."""
        match node:
            case ast.Name(name):
                variable = self._scope.variable(name)
                if variable is not None and variable.key not in self._uses.rebound:
                    return self._scope.outer(name)
            case ast.Attribute(value, name):
                owner = self._known(value)
                with suppress(NotUnderstood):
                    if owner and ismodule(owner.value):
                        return attribute_of(owner.value, name)
        return None


def _literal(node: ast.expr) -> Any:
    """Give the int or the str that a node spells, or None if it is no such literal."""
    match node:
        case ast.Constant(int() | str() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
    return None


def _unpacks(kind: StructType, targets: Sequence[ast.expr], fields: Sequence[Shape]) -> bool:
    """Tell whether assigning a record to these targets gives each target one field."""
    return is_plain_tuple(kind) and len(targets) == len(fields) and not _has_star(targets)


def _has_star(nodes: Sequence[ast.expr]) -> bool:
    return any(isinstance(node, ast.Starred) for node in nodes)
