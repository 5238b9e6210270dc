"""Following the statements of one call, with all that each local variable may stand for."""

import ast
from collections.abc import Iterable, Mapping
from functools import partial
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from mapred.inspection.effects.heap import AbstractHeap
from mapred.inspection.effects.real_values import CONTAINERS
from mapred.inspection.effects.scopes import Scope
from mapred.inspection.effects.things import (
    ANY,
    CACHE,
    NOTHING,
    UNKNOWN,
    Arguments,
    Inner,
    Made,
    Outside,
    Thing,
    Things,
    class_of,
    only,
    union,
)
from mapred.inspection.source.syntax import Definition, called_name
from mapred.udf.user_modules import is_users


class FollowedScope(Scope):
    """A scope whose source is followed."""

    def __init__(self, heap: AbstractHeap, function: FunctionType, outer: Scope | None = None) -> None:
        super().__init__(heap, function, outer)
        self._jumps: list[dict[str, Things]] = []
        """The local variables at each `break` and `continue` of the loops in progress."""
        self._returned = NOTHING
        """What the call may return or yield."""
        self._receiver = NOTHING
        """The first argument, which `super()` refers to."""
        self._uncalled: dict[Definition, Inner] = {}
        """The functions that the call has defined, and not called so far."""
        self._running: set[Definition] = set()
        """The inner functions that are being followed, so that recursion ends."""

    def run(self, definition: Definition, arguments: Arguments, defaults: dict[str, Things]) -> Things:
        """Follow the function's body, and give what it may return for these arguments."""
        self._bind(definition.args, arguments, defaults)
        self._receiver = arguments.at(0)
        if isinstance(definition, ast.Lambda):
            self._returned |= self._evaluate(definition.body)
        else:
            self._follow_block(definition.body)
        while self._uncalled:  # A library may call them in a way that is not followed.
            _, inner = self._uncalled.popitem()
            inner.run(Arguments())
        return self._returned

    def _bind(self, parameters: ast.arguments, arguments: Arguments, defaults: dict[str, Things]) -> None:
        """Set the parameters, as local variables, to the arguments of a call."""
        positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
        named = [*positional, *(each.arg for each in parameters.kwonlyargs)]
        given = {**dict(zip(positional, arguments.positional, strict=False)), **arguments.keywords}
        for name in named:
            self._locals[name] = given.pop(name, defaults.get(name, NOTHING) | arguments.rest)
        if parameters.vararg:
            more = dict(enumerate(arguments.positional[len(positional) :]))
            self._locals[parameters.vararg.arg] = self._make_container(parameters.vararg, tuple, more, arguments.rest)
        if parameters.kwarg:
            self._locals[parameters.kwarg.arg] = self._make_container(parameters.kwarg, dict, given, arguments.rest)

    def _make_container(self, site: ast.AST, cls: type, parts: Mapping[Any, Things], rest: Things) -> Things:
        """Make a container that holds `parts` under their keys, and `rest` under any key."""
        made = only(self._heap.make(site, cls, rest))
        for key, things in parts.items():
            self._heap.store(made, key, things)
        return made

    def _follow_block(self, statements: Iterable[ast.AST]) -> None:
        for statement in statements:
            self._follow_statement(statement)

    def _follow_either(self, *blocks: Iterable[ast.AST]) -> None:
        """Follow blocks of which one runs."""
        before = self._locals
        outcomes = []
        for block in blocks:
            self._locals = dict(before)
            self._follow_block(block)
            outcomes.append(self._locals)
        self._locals = _merged(outcomes)

    def _follow_statement(self, node: ast.AST) -> None:
        heap = self._heap
        match node:
            case ast.expr():
                self._evaluate(node)
            case ast.Assign(targets=targets, value=value):
                things = self._evaluate(value)
                for target in targets:
                    self._assign(target, things)
            case ast.AnnAssign(target=target, value=value):
                if value:
                    self._assign(target, self._evaluate(value))
            case ast.AugAssign(target=target, value=value):
                things = self._evaluate(target)
                changed = frozenset(filter(_changes_in_place, things))
                heap.store(changed, ANY, heap.items(self._evaluate(value)))
                self._assign(target, things)
            case ast.Delete(targets=targets):
                for target in targets:
                    self._assign(target, NOTHING)
            case ast.Return(value=ast.expr() as value):
                self._returned |= union(map(self._escaped, self._evaluate(value)))
            case ast.If():
                self._evaluate(node.test)
                self._follow_either(node.body, node.orelse)
            case ast.For() | ast.While():
                self._follow_loop(node)
            case ast.Try():
                self._follow_try(node)
            case ast.Break() | ast.Continue():
                self._jumps.append(dict(self._locals))
            case ast.withitem(context_expr=manager, optional_vars=target):
                things = self._evaluate(manager)
                generators = frozenset(each for each in things if class_of(each) is GeneratorType)
                entered = things | heap.special(things, "__enter__") | heap.items(generators)
                heap.special(things, "__exit__")
                if target:
                    self._assign(target, entered)
            case ast.Match():
                self._follow_match(node)
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                self._declared.update(dict.fromkeys(names, node))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                things = self._define(node)
                for decorator in reversed(node.decorator_list):
                    things |= heap.call(self._evaluate(decorator), Arguments((things,)), decorator)
                self._set(node.name, things)
            case ast.Import() | ast.ImportFrom():
                self._follow_import(node)
            case _:
                self._follow_block(ast.iter_child_nodes(node))

    def _escaped(self, thing: Thing) -> Things:
        """Give a returned thing as the caller sees it. Only the function that keeps a cache may fill it."""
        if isinstance(thing, Outside) and thing.value is CACHE:
            return self._heap.outside(UNKNOWN, thing.origin)
        return only(thing)

    def _follow_loop(self, node: ast.For | ast.While) -> None:
        for _ in range(2):  # The second round sees what the first has assigned.
            before = dict(self._locals)
            version = self._heap.version
            earlier_jumps = len(self._jumps)
            if isinstance(node, ast.For):
                self._assign(node.target, self._heap.iterated(self._evaluate(node.iter)))
            else:
                self._evaluate(node.test)
            self._follow_block(node.body)
            self._locals = _merged([before, self._locals, *self._jumps[earlier_jumps:]])
            del self._jumps[earlier_jumps:]
            has_grown = any(things != before.get(name, NOTHING) for name, things in self._locals.items())
            if not has_grown and self._heap.version == version:
                break
        self._follow_either(node.orelse, [])

    def _follow_try(self, node: ast.Try) -> None:
        states = []  # The local variables wherever an exception may be raised.
        for statement in node.body:
            states.append(dict(self._locals))
            self._follow_statement(statement)
        states.append(dict(self._locals))
        self._follow_block(node.orelse)

        outcomes = [self._locals]
        for handler in node.handlers:
            self._locals = _merged(states)
            self._follow_block(handler.body)
            outcomes.append(self._locals)
        self._locals = _merged(outcomes)
        self._follow_block(node.finalbody)

    def _follow_match(self, node: ast.Match) -> None:
        subject = self._evaluate(node.subject)
        for case in node.cases:
            for pattern in ast.walk(case.pattern):
                if isinstance(pattern, ast.MatchAs) and pattern.name:
                    self._set(pattern.name, subject | self._heap.items(subject))

        blocks: list[list[ast.AST]] = [[]]  # No case need match.
        for case in node.cases:
            guard = [case.guard] if case.guard else []
            blocks.append([*guard, *case.body])
        self._follow_either(*blocks)

    def _follow_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                module = self.module("." * node.level + (node.module or ""))
                self._set(alias.asname or alias.name, self.attribute(module, alias.name))
            elif alias.asname:
                self._set(alias.asname, self.module(alias.name))
            else:
                package = alias.name.partition(".")[0]
                self._set(package, self.module(package))

    def _define(self, node: Definition) -> Things:
        """Give what stands for an inner function or a lambda. Its body is followed when it is called."""
        parameters = node.args
        positional = [*parameters.posonlyargs, *parameters.args]
        pairs = [
            *zip(reversed(positional), reversed(parameters.defaults), strict=False),
            *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True),
        ]
        defaults = {parameter.arg: self._evaluate(default) for parameter, default in pairs if default}
        inner = Inner(partial(self._run_inner, node, defaults))
        self._uncalled[node] = inner
        return only(inner)

    def _run_inner(self, node: Definition, defaults: dict[str, Things], arguments: Arguments) -> Things:
        if node in self._running:
            return NOTHING
        self._uncalled.pop(node, None)
        self._running.add(node)
        frame = FollowedScope(self._heap, self._function, outer=self)
        given = frame.run(node, arguments, defaults)
        self._running.remove(node)
        return given

    def _assign(self, target: ast.expr, things: Things) -> None:
        heap = self._heap
        match target:
            case ast.Name(id=name):
                self._set(name, things)
            case ast.Attribute(value=holder, attr=name):
                heap.set_attribute(self._holders(holder), name, things)
            case ast.Subscript(value=holder, slice=index):
                self._evaluate(index)
                holders = self._holders(holder)
                heap.special(holders, "__setitem__", NOTHING, things)
                heap.store(holders, _literal(index), things)
            case ast.Starred(value=rest):
                self._assign(rest, only(heap.make(target, list, things)))
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                has_star = any(isinstance(each, ast.Starred) for each in targets)
                rows = frozenset(each for each in things if class_of(each) is tuple and not has_star)
                others = heap.iterated(things - rows)
                for position, each in enumerate(targets):
                    self._assign(each, heap.items(rows, position) | others)

    def _holders(self, node: ast.expr) -> Things:
        """What an assignment into an expression changes. That includes a library's object, as in `frame.loc[i] = 0`."""
        things = self._evaluate(node)
        if isinstance(node, ast.Attribute | ast.Subscript):
            things |= frozenset(filter(_hides_its_parts, self._holders(node.value)))
        return things

    def _evaluate(self, node: ast.expr) -> Things:
        """Follow an expression, and give what it may stand for."""
        heap = self._heap
        match node:
            case ast.Name(id=name):
                return self.load(name)
            case ast.Constant():
                return NOTHING
            case ast.Call():
                return self._call(node)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name):
                return self._inherited(name)
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self._evaluate(owner), name)
            case ast.Subscript(value=holder, slice=index):
                axes = index.elts if isinstance(index, ast.Tuple) else [index]
                return heap.subscript(self._evaluate(holder), _literal(index), list(map(self._index, axes)))
            case ast.Tuple(elts=items) if not any(isinstance(each, ast.Starred) for each in items):
                parts = dict(enumerate(map(self._evaluate, items)))
                return self._make_container(node, tuple, parts, rest=NOTHING)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return only(heap.make(node, list, union(map(self._evaluate, items))))
            case ast.Dict():
                return self._dict(node)
            case ast.Starred(value=value):
                return heap.iterated(self._evaluate(value))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.BoolOp(values=values):
                return union(map(self._evaluate, values))
            case ast.IfExp():
                self._evaluate(node.test)
                return self._evaluate(node.body) | self._evaluate(node.orelse)
            case ast.NamedExpr(target=target, value=value):
                things = self._evaluate(value)
                self._assign(target, things)
                return things
            case ast.BinOp() | ast.UnaryOp():
                return self._operation(node)
            case ast.Lambda():
                return self._define(node)
            case ast.Yield(value=ast.expr() as value):
                self._yield(self._evaluate(value))
                return NOTHING
            case ast.YieldFrom(value=value):
                self._yield(heap.iterated(self._evaluate(value)))
                return NOTHING
        self._follow_block(ast.iter_child_nodes(node))
        if isinstance(node, ast.Compare):
            return only(heap.make(node, np.ndarray))  # As an index, it is a mask.
        return NOTHING

    def _yield(self, things: Things) -> None:
        self._returned |= only(self._heap.make(self._function, GeneratorType, things))

    def _index(self, node: ast.expr) -> Things:
        """Follow the index of one axis. A slice, None and `...` all stand as a slice, since they remove no axis."""
        things = self._evaluate(node)
        if isinstance(node, ast.Slice) or (isinstance(node, ast.Constant) and node.value in (None, ...)):
            return only(self._heap.make(node, slice))
        return things

    def _inherited(self, name: str) -> Things:
        """Give what an attribute of `super()` may stand for."""
        variable = self.outside_variable("__class__")
        found = NOTHING
        for receiver in self._receiver:
            if variable and isinstance(receiver, Outside | Made):
                found |= self._heap.member(receiver, name, variable.get().__mro__[1:])
        return found

    def _dict(self, node: ast.Dict) -> Things:
        made = only(self._heap.make(node, dict))
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                self._heap.copy_items(made, self._evaluate(value))
            else:
                self._evaluate(key)
                self._heap.store(made, _literal(key), self._evaluate(value))
        return made

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Things:
        frame = FollowedScope(self._heap, self._function, outer=self)
        frame._declared = self._declared.copy()
        frame._uncalled = self._uncalled
        for clause in node.generators:
            frame._assign(clause.target, self._heap.iterated(frame._evaluate(clause.iter)))
            frame._follow_block(clause.ifs)
        if isinstance(node, ast.DictComp):
            frame._evaluate(node.key)
            return only(self._heap.make(node, dict, frame._evaluate(node.value)))
        return only(self._heap.make(node, list, frame._evaluate(node.elt)))

    def _operation(self, node: ast.BinOp | ast.UnaryOp) -> Things:
        """Follow an operator. It gives a new object, but one on lists, tuples or dicts passes their items on."""
        operands = union(self._evaluate(each) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
        classes = set(map(class_of, operands))
        if np.ndarray in classes and isinstance(node.op, ast.BitAnd | ast.BitOr | ast.Invert):
            return only(self._heap.make(node, np.ndarray))
        containers = frozenset(each for each in operands if class_of(each) in (list, tuple, dict))
        if not containers or np.ndarray in classes:
            return NOTHING
        cls = tuple if tuple in classes else list
        return only(self._heap.make(node, cls, self._heap.items(containers)))

    def _call(self, node: ast.Call) -> Things:
        heap = self._heap
        if called_name(node) == "globals":
            return self.globals()
        callees = self._evaluate(node.func)

        positional = []
        rest = NOTHING
        is_past_a_star = False
        for argument in node.args:
            is_past_a_star |= isinstance(argument, ast.Starred)
            if is_past_a_star:
                rest |= self._evaluate(argument)
            else:
                positional.append(self._evaluate(argument))

        keywords = {}
        for keyword in node.keywords:
            things = self._evaluate(keyword.value)
            if keyword.arg is None:
                rest |= heap.items(things)
            elif keyword.arg != "inplace" or _literal(keyword.value) is not False:
                keywords[keyword.arg] = things

        literals = (*map(_literal, node.args[:2]), ANY, ANY)
        return heap.call(callees, Arguments(tuple(positional), keywords, rest, literals), node)


def _merged(states: list[dict[str, Things]]) -> dict[str, Things]:
    """What each local variable may stand for where several paths meet."""
    merged: dict[str, Things] = {}
    for state in states:
        for name, things in state.items():
            merged[name] = merged.get(name, NOTHING) | things
    return merged


def _literal(node: ast.expr) -> object:
    """The value of a constant, or ANY for any other expression."""
    return node.value if isinstance(node, ast.Constant) else ANY


def _changes_in_place(thing: Thing) -> bool:
    """Whether `+=` or its like changes an object, where for a number it makes another."""
    return any(hasattr(class_of(thing), name) for name in ("__iadd__", "__ior__", "__imul__"))


def _hides_its_parts(thing: Thing) -> bool:
    """Whether a thing is an outside object of a library's class whose attributes and items are not followed."""
    cls = class_of(thing)
    is_followed = cls is object or is_users(cls.__module__) or issubclass(cls, (*CONTAINERS, ModuleType, type))
    return isinstance(thing, Outside) and not is_followed
