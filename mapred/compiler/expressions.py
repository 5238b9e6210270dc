"""Compiling expressions. Nearly each becomes a call: `a + b` is one of `operator.add`, which the library defines."""

import ast
import builtins
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mapred.compiler.closures import InnerFunction
from mapred.compiler.emitter import CallFrame, Emitter, Unreachable
from mapred.compiler.facts import LocalVariable
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.library import dicts, formatting, iteration, lists, sets, sorting, spreading
from mapred.compiler.library.spreading import StarArguments
from mapred.compiler.place import is_installed
from mapred.compiler.source import Comprehension, Definition, target_names
from mapred.compiler.types import BOOL, CAUGHT, CONFLICT, NONE, REFUSED, UNBOUND, Union, alternatives_of
from mapred.compiler.values import NO_VALUE, REFUSED_VALUE, Value, record, transient

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.MatMult: "matmul", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not", ast.Eq: "eq",
    ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
"""The name of each operator's special method, without the underscores."""
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_OTHER_NODES: dict[type[ast.AST], list[str]] = {
    ast.Import: ["`import` is not compiled", "import at the top of the file"],
    ast.ImportFrom: ["`import` is not compiled", "import at the top of the file"],
    ast.ClassDef: ["`class` is not compiled", "define it outside the function"],
    ast.With: ["`with` is not compiled"],
}
"""The arguments of Unsupported for the nodes that are refused with a message of their own."""


class Expressions:
    """Compiles the expressions of one frame. Each kind of node has a method of its name, such as `_BinOp`."""

    def __init__(self, emitter: Emitter, frame: CallFrame) -> None:
        self.e = emitter
        self.frame = frame

    def visit(self, node: ast.AST) -> Any:
        """Write the code for a node. A pass that finds all obstacles goes on behind a node that is refused."""
        e = self.e
        if not e.finds_all_obstacles or self.frame.in_library or is_installed(self.frame.function):
            return self._translated(node)

        variables = dict(e.variables)
        e.is_refused = False
        try:
            return self._translated(node)
        except Unreachable:
            if not e.is_refused:
                raise

        # The node was refused. Go on in a new block, with the variables as they were before it.
        e.is_refused = False
        e.variables = variables
        e.code.block = e.code.new_block()
        self.go_on_behind(node)
        return REFUSED_VALUE

    def go_on_behind(self, refused: ast.AST) -> None:
        """Prepare to look for obstacles behind a refused node. An expression needs no preparation."""

    def _translated(self, node: ast.AST) -> Any:
        """Call the method for a node's kind, or refuse the node if there is none."""
        with self.e.at(self.frame, node):
            method = getattr(self, f"_{type(node).__name__}", None)
            if method is None:
                raise Unsupported(*_OTHER_NODES.get(type(node), ["this construct is not compiled"]))
            return method(node)

    def value(self, node: ast.expr | None) -> Value:
        """Write the code for an expression, and give its value. A missing expression gives None."""
        return NO_VALUE if node is None else self.visit(node)

    def test(self, node: ast.expr) -> Word:
        """Give the truth of an expression. Unlike its value, that needs no common type for the operands of `a or b`."""
        if not isinstance(node, ast.BoolOp):
            with self.e.at(self.frame, node):
                return self.e.truth(self.value(node))
        tests = [partial(self._test_as_bool, each) for each in node.values]
        return self._until(tests, truth=isinstance(node.op, ast.Or)).word

    def _test_as_bool(self, node: ast.expr) -> Value:
        return Value(BOOL, (self.test(node),))

    # Names

    def _refuse_private(self, name: str) -> None:
        """Refuse a name with two leading underscores, which Python mangles inside a class."""
        if name.startswith("__") and not name.endswith("__"):
            raise Unsupported("a private name is not compiled", "begin it with one underscore")

    def _owner(self, name: str) -> CallFrame | None:
        """Find the frame that has a variable of this name. It is None for a name from outside."""
        self._refuse_private(name)
        frame: CallFrame | None = self.frame
        while frame and name not in frame.names:
            frame = frame.enclosing
        return frame

    def _Name(self, node: ast.Name) -> Value:
        owner = self._owner(node.id)
        if owner is None:
            return self._from_outside(node.id)
        value = self.e.variables.get(LocalVariable(owner.site, node.id))
        if value is None or value.type is UNBOUND:
            raise Unsupported("the variable has no value here", "assign it first")
        if CAUGHT in alternatives_of(value.type):
            self.e.gives_up()  # Compiled code makes no exception objects.
        if value.type is CONFLICT:
            raise Unsupported(f"the variable holds {CONFLICT.target}", "give each its own variable, or make a list")
        if UNBOUND in alternatives_of(value.type):
            return self.e.without(value, UNBOUND)
        return value

    def _from_outside(self, name: str) -> Value:
        """Give the value of a closure's variable, a global or a builtin, and watch that it stays so."""
        function = self.frame.function

        def lookup() -> object:
            if name in function.__code__.co_freevars:
                cells = function.__closure__ or ()
                return cells[function.__code__.co_freevars.index(name)].cell_contents
            if name in function.__globals__:
                return function.__globals__[name]
            return vars(builtins)[name]

        if self.frame.in_library:
            return self.e.constant(lookup())
        try:
            found = self.e.watch.read((function, name), lookup)
        except (KeyError, ValueError):
            raise Unsupported("the name is not defined", "define or import it") from None
        return self.e.constant(found, literal=False)

    def assign(self, target: ast.expr, value: Value) -> None:
        """Write `target = value`."""
        with self.e.at(self.frame, target):
            match target:
                case ast.Name(name):
                    self.bind(name, value)
                case ast.Tuple(targets) | ast.List(targets):
                    self.e.split(value, partial(self._unpack, targets))
                case ast.Subscript(container, ast.Slice(start, stop, None)):
                    self.e.call(lists.set_slice, *map(self.value, (container, start, stop)), value)
                case ast.Subscript(container, index) if not isinstance(index, ast.Slice):
                    self.e.call(operator.setitem, self.value(container), self.value(index), value)
                case _:
                    raise Unsupported(
                        "assigning to this is not compiled", "make a new record, or keep the value in a variable"
                    )

    def bind(self, name: str, value: Value) -> None:
        """Give a variable a new value."""
        owner = self._owner(name)
        if owner is None:
            raise Unsupported("it changes a variable outside the function", "count with a Counter, or yield the change")
        self.e.variables[LocalVariable(owner.site, name)] = value

    def _unpack(self, targets: list[ast.expr], value: Value) -> None:
        """Assign the items of a value to several targets, one of which may have a star."""
        if value.type is REFUSED:
            items = [value] * len(targets)
        else:
            star = next((i for i, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
            items = lists.unpacked(self.e, value, len(targets), star)
        for target, item in zip(targets, items, strict=True):
            without_star = target.value if isinstance(target, ast.Starred) else target
            self.assign(without_star, item)

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        value = self.value(node.value)
        self.assign(node.target, value)
        return value

    # Operators

    def _Constant(self, node: ast.Constant) -> Value:
        return self.e.constant(node.value)

    def _BinOp(self, node: ast.BinOp) -> Value:
        return self.e.call(_function(node.op), self.value(node.left), self.value(node.right))

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return Value(BOOL, (self.test(node.operand) ^ 1,))
        return self.e.call(_function(node.op), self.value(node.operand))

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        operands = [partial(self.value, each) for each in node.values]
        return self._until(operands, truth=isinstance(node.op, ast.Or))

    def _until(self, operands: Sequence[Callable[[], Value]], *, truth: bool) -> Value:
        """Evaluate operands until one has this truth, and give that one or else the last, as `or` and `and` do."""
        first = operands[0]()
        if len(operands) == 1:
            return first
        decides = self.e.truth(first).eq(truth)
        return self.e.choose(
            decides,
            lambda: self._as_deciding(first, truth=truth),
            lambda: self._until(operands[1:], truth=truth),
        )

    def _as_deciding(self, value: Value, *, truth: bool) -> Value:
        """Narrow a value that is known to have this truth: None is never true, and a match is never false."""

        def narrowed(alternative: Value) -> Value:
            if truth and alternative.type is NONE:
                raise Unreachable
            if not truth and alternative.type.python is re.Match:
                raise Unreachable
            return alternative

        return self.e.split(value, narrowed) if isinstance(value.type, Union) else value

    def _IfExp(self, node: ast.IfExp) -> Value:
        return self.e.choose(self.test(node.test), lambda: self.value(node.body), lambda: self.value(node.orelse))

    def _Compare(self, node: ast.Compare) -> Value:
        """Compile a chain such as `a < b < c` as `a < b and b < c`, with each operand evaluated once."""
        latest = self.value(node.left)

        def link(comparison: ast.cmpop, operand: ast.expr) -> Value:
            nonlocal latest
            is_membership = isinstance(comparison, ast.In | ast.NotIn)
            left = latest
            right = self._searched(operand) if is_membership else self.value(operand)
            latest = right
            if is_membership:
                result = self.e.call(operator.contains, right, left)
            elif isinstance(comparison, ast.Is | ast.IsNot):
                result = self.e.call(operator.is_, left, right)
            else:
                return self.e.call(_function(comparison), left, right)
            is_negated = isinstance(comparison, ast.NotIn | ast.IsNot)
            return Value(BOOL, (self.e.truth(result) ^ is_negated,))

        links = [partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)]
        return self._until(links, truth=False)

    def _searched(self, node: ast.expr) -> Value:
        """Give the container after `in`. A set of literals is built once, and not for each record."""
        if isinstance(node, ast.Set) and all(isinstance(item, ast.Constant) for item in node.elts):
            return self.e.constant(frozenset(ast.literal_eval(node)))
        return self.value(node)

    def _Attribute(self, node: ast.Attribute) -> Value:
        self._refuse_private(node.attr)
        return self.e.call(getattr, self.value(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Value:
        match node:
            case ast.Subscript(
                value=ast.Call(ast.Name("sorted") as name, [items], keywords),
                slice=ast.Slice(lower=None, upper=ast.Constant(int(count)), step=None),
            ):
                # `sorted(items)[:count]` needs only its first items.
                if self.value(name).known is sorted and count > 0:
                    return self.e.call(sorting.first_sorted, count, self.value(items), **self._keywords(keywords))

        container = self.value(node.value)
        if isinstance(node.slice, ast.Slice):
            bounds = map(self.value, (node.slice.lower, node.slice.upper, node.slice.step))
            return self.e.call(lists.sliced, container, *bounds)
        return self.e.call(operator.getitem, container, self.value(node.slice))

    # Calls

    def _Call(self, node: ast.Call) -> Value:
        callee = self.value(node.func)
        arguments = self._spread(node.args)
        return spreading.call(self.e, callee, arguments, self._keywords(node.keywords))

    def _spread(self, nodes: list[ast.expr]) -> list[Value | StarArguments]:
        """Evaluate the arguments of a call or the items of a tuple, and spread those with a star."""
        found: list[Value | StarArguments] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += spreading.spread(self.e, self.value(node.value))
            else:
                found.append(self.value(node))
        return found

    def _keywords(self, keywords: list[ast.keyword]) -> dict[str, Value]:
        if not all(keyword.arg for keyword in keywords):
            raise Unsupported("** in a call is not compiled", "name the arguments")
        return {str(keyword.arg): self.value(keyword.value) for keyword in keywords}

    def closure(self, node: Definition) -> Value:
        """Make an inner function, and evaluate its defaults."""
        arguments = node.args
        positional = arguments.posonlyargs + arguments.args
        with_defaults = positional[len(positional) - len(arguments.defaults) :]
        parameters = with_defaults + arguments.kwonlyargs
        defaults = {}
        for parameter, default in zip(parameters, [*arguments.defaults, *arguments.kw_defaults], strict=True):
            if default:
                defaults[parameter.arg] = self.value(default)
        return transient(InnerFunction(node, self.frame, defaults))

    _Lambda = closure

    # Displays

    def _Tuple(self, node: ast.Tuple) -> Value:
        return spreading.as_tuple(self.e, self._spread(node.elts))

    def _List(self, node: ast.List | ast.Set) -> Value:
        result = self.e.call(list)
        for item in node.elts:
            if isinstance(item, ast.Starred):
                self.e.call(list.extend, result, self.value(item.value))
            else:
                self.e.call(list.append, result, self.value(item))
        return result

    def _Set(self, node: ast.Set) -> Value:
        # Python builds a set of constants, or of other sets, in ways that leave another order.
        result = self.e.call(set, self._List(node))
        in_order = all(isinstance(item, ast.Name) for item in node.elts)
        return result if in_order else self.e.call(sets.scrambled, result)

    def _Dict(self, node: ast.Dict) -> Value:
        result = self.e.call(dict)
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                self.e.call(dicts.update_from_dict, result, self.value(value))
            else:
                self.e.call(operator.setitem, result, self.value(key), self.value(value))
        return result

    def _JoinedStr(self, node: ast.JoinedStr) -> Value:
        if all(isinstance(part, ast.Constant) for part in node.values):
            return self.e.constant("".join(map(ast.literal_eval, node.values)))
        text, *others = map(self.value, node.values)
        for part in others:
            text = self.e.call(operator.add, text, part)
        return text

    def _FormattedValue(self, node: ast.FormattedValue) -> Value:
        value = self.value(node.value)
        if node.conversion in _CONVERSIONS:
            value = self.e.call(_CONVERSIONS[node.conversion], value)
        if node.format_spec:
            return self.e.call(format, value, self.value(node.format_spec))
        return self.e.call(formatting.unformatted, value)

    # Comprehensions

    def _GeneratorExp(self, node: Comprehension) -> Value:
        e = self.e
        if any(clause.is_async for clause in node.generators):
            raise Unsupported("async is not compiled")
        outermost = e.call(iteration.started, self.value(node.generators[0].iter))

        def run(body: Callable[[Value], object]) -> None:
            frame = replace(self.frame, site=e.site(), names=target_names(node), enclosing=self.frame)
            e.frames.append(frame.site)
            Expressions(e, frame)._clause(node, 0, outermost, body)

        return iteration.stream(e, run)

    def _clause(self, node: Comprehension, index: int, items: Value, body: Callable[[Value], object]) -> None:
        """Write the `for` at `index` of a comprehension, over `items`, with all the later ones inside it."""
        clause = node.generators[index]

        def go_on_if(conditions: list[ast.expr]) -> None:
            if conditions:
                self.e.choose(self.test(conditions[0]), lambda: go_on_if(conditions[1:]))
            elif index + 1 < len(node.generators):
                self._clause(node, index + 1, self.value(node.generators[index + 1].iter), body)
            elif isinstance(node, ast.DictComp):
                body(record([self.value(node.key), self.value(node.value)]))
            else:
                body(self.value(node.elt))

        def turn(item: Value) -> None:
            self.assign(clause.target, item)
            go_on_if(clause.ifs)

        with self.e.at(self.frame, clause.iter):
            self.e.each(items, turn)

    def _ListComp(self, node: ast.ListComp) -> Value:
        return self.e.call(list, self._GeneratorExp(node))

    def _SetComp(self, node: ast.SetComp) -> Value:
        return self.e.call(set, self._GeneratorExp(node))

    def _DictComp(self, node: ast.DictComp) -> Value:
        return self.e.call(dict, self._GeneratorExp(node))


def _function(node: ast.AST) -> Any:
    """Give the function of the module `operator` for an operator's node."""
    return getattr(operator, f"__{OPERATORS[type(node)]}__")
