"""Compiling statements."""

import ast
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from mapred.compiler.classes import is_handwritten
from mapred.compiler.emitter import UNCAUGHT, CallFrame, Clause, Emitter, Handlers, Join, Unreachable
from mapred.compiler.expressions import OPERATORS, Expressions
from mapred.compiler.facts import LocalVariable
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.loops import Loop
from mapred.compiler.source import Definition, names_bound_by
from mapred.compiler.types import CAUGHT, UNBOUND, RecordType, Scalar
from mapred.compiler.values import NO_VALUE, REFUSED_VALUE, Value, record


class _Exits(NamedTuple):
    """Where `break` and `continue` lead."""

    done: Join
    again: Join


class Statements(Expressions):
    """Compiles the body of one call. For a generator, `consumer` writes the code for each value that it yields."""

    def __init__(self, emitter: Emitter, frame: CallFrame, consumer: Callable[[Value], object] | None = None) -> None:
        super().__init__(emitter, frame)
        self._consumer = consumer
        self._returned = Join(emitter)
        self._loops: list[_Exits] = []
        self._catches_closing = False
        """Whether a `try` around the statement at hand catches GeneratorExit."""

    def result_of(self, definition: Definition) -> Value:
        """Write a function's body, and give the value that it returns."""
        if isinstance(definition, ast.Lambda):
            return self.value(definition.body)
        with suppress(Unreachable):
            self._block(definition.body)
            self._returned.arrive()
        return self._returned.close()

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)

    def go_on_behind(self, refused: ast.AST) -> None:
        """Give the variables of a refused statement a value, and look for obstacles in its body."""
        for name in names_bound_by(refused):
            self.bind(name, REFUSED_VALUE)
        if isinstance(refused, ast.With | ast.Try):
            self._block([*refused.body, *getattr(refused, "finalbody", ())])

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.YieldFrom):
            self.e.each(self.value(node.value.value), self._give)
        elif not isinstance(node.value, ast.Constant):
            self.value(node.value)

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Unsupported("a decorator inside a function is not compiled", "define that function outside")
        self.bind(node.name, self.closure(node))

    def _Nonlocal(self, node: ast.Nonlocal) -> None:
        """Do nothing: an assignment finds the frame that has the name, and refuses if there is none."""

    def _Global(self, node: ast.Global) -> None:
        if any(map(self._owner, node.names)):
            raise Unsupported("a global that hides a variable is not compiled", "rename one of them")

    # Assignment

    def _Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        e = self.e
        in_place = getattr(operator, f"i{OPERATORS[type(node.op)]}")
        if isinstance(node.target, ast.Subscript):
            container = self.value(node.target.value)
            index = self.value(node.target.slice)
            item = e.call(operator.getitem, container, index)
            result = e.call(in_place, item, self.value(node.value))
            e.call(operator.setitem, container, index, result)
        else:
            result = e.call(in_place, self.value(node.target), self.value(node.value))
            self.assign(node.target, result)

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Slice):
                self.assign(target, record([]))
            elif isinstance(target, ast.Subscript):
                self.e.call(operator.delitem, self.value(target.value), self.value(target.slice))
            elif isinstance(target, ast.Name):
                self.value(target)  # The variable must have a value.
                self.bind(target.id, Value(UNBOUND))
            else:
                raise Unsupported("deleting this is not compiled", "make a new record")

    # Results

    def _Return(self, node: ast.Return) -> None:
        self._returned.leave(self.value(node.value))

    def _Yield(self, node: ast.Yield) -> Value:
        self._give(self.value(node.value))
        return NO_VALUE

    def _give(self, item: Value) -> None:
        """Write a `yield`, as the consumer's code for the item.

        If the consumer never asks for the next item, Python closes the generator. Where a `try` would catch that,
        `closable` then stays above zero, and the record is given up.
        """
        assert self._consumer
        if not self._catches_closing:
            self._consumer(item)
            return
        closable = self.e.closable
        self.e.reach_handlers()
        closable.set(closable.get() + 1)
        self._consumer(item)
        closable.set(closable.get() - 1)

    # Branches

    def _If(self, node: ast.If) -> None:
        self.e.choose(self.test(node.test), partial(self._block, node.body), partial(self._block, node.orelse))

    def _Match(self, node: ast.Match) -> None:
        subject = self.value(node.subject)

        def first_of(cases: list[ast.match_case]) -> None:
            if cases:
                case, *later = cases
                self.e.choose(self._fits(case, subject), lambda: self._block(case.body), lambda: first_of(later))

        first_of(node.cases)

    def _fits(self, case: ast.match_case, subject: Value) -> Word:
        """Test whether a subject matches the pattern of a `case`, and its guard holds."""
        matched = self._matched(case.pattern, subject)
        if case.guard is None:
            return matched.word
        return self.e.choose(matched.word, partial(self._test_as_bool, case.guard), lambda: matched).word

    def _matched(self, pattern: ast.pattern, subject: Value) -> Value:
        """Give a bool that tells whether a subject matches a pattern, and bind the name that it captures."""
        match pattern:
            case ast.MatchValue(value):
                return self.e.call(bool, self.e.call(operator.eq, subject, self.value(value)))
            case ast.MatchSingleton(constant):
                return self.e.call(operator.is_, subject, constant)
            case ast.MatchOr(patterns):
                return self._until([partial(self._matched, each, subject) for each in patterns], truth=True)
            case ast.MatchAs(None, name):
                if name:
                    self.bind(name, subject)
                return self.e.constant(True)
        raise Unsupported("only patterns of values and names are compiled", "use `if`")

    # Loops

    def _While(self, node: ast.While) -> None:
        done = Join(self.e)
        loop = Loop(self.e)

        def turn() -> None:
            self._turn(done, partial(self._block, node.body))
            loop.repeat()
            raise Unreachable

        self._finish(done, node, lambda: self.e.choose(self.test(node.test), turn))

    def _For(self, node: ast.For) -> None:
        items = self.value(node.iter)
        done = Join(self.e)

        def body(item: Value) -> None:
            self.assign(node.target, item)
            self._block(node.body)

        def turn(item: Value) -> None:
            self._turn(done, partial(body, item))

        self._finish(done, node, lambda: self.e.each(items, turn))

    def _turn(self, done: Join, body: Callable[[], None]) -> None:
        """Write the body of a loop, in which `break` leads to `done` and `continue` to the body's end."""
        again = Join(self.e)
        self._loops.append(_Exits(done, again))
        with suppress(Unreachable):
            body()
            again.arrive()
        self._loops.pop()
        again.close()

    def _finish(self, done: Join, node: ast.For | ast.While, turns: Callable[[], object]) -> None:
        """Write a loop by calling `turns`, then its `else`, and go on where that meets the paths of `break`."""
        with suppress(Unreachable):
            turns()
            self._block(node.orelse)
            done.arrive()
        done.close()

    def _Break(self, node: ast.Break) -> None:
        self._loops[-1].done.leave()

    def _Continue(self, node: ast.Continue) -> None:
        self._loops[-1].again.leave()

    # Exceptions

    def _Raise(self, node: ast.Raise) -> None:
        match node.exc:
            case ast.Call(cls, arguments, keywords):
                self._check_exception(cls, [*arguments, *keywords, node.cause])
                is_simple = not keywords and all(map(self._is_simple_text, arguments))
                error = self._error(cls) if is_simple else None
            case _:
                self._check_exception(node.exc, [node.cause])
                error = self._error(node.exc) if node.exc else None
        if node.cause:
            error = None
        self.e.raises(error)

    def _Assert(self, node: ast.Assert) -> None:
        if __debug__:
            self._check_exception(None, [node.msg])
            holds = self.test(node.test)
            is_simple = node.msg is None or self._is_simple_text(node.msg)
            error = AssertionError if is_simple else None
            self.e.guard(holds, error)

    def _is_simple_text(self, node: ast.AST) -> bool:
        """Tell whether evaluating an exception's argument cannot raise, so that it can be skipped."""
        match node:
            case ast.Name(name):
                owner = self._owner(name)
                if owner is None:
                    return False
                value = self.e.variables.get(LocalVariable(owner.site, name), REFUSED_VALUE)
                return isinstance(value.type, Scalar)
            case ast.JoinedStr(parts):
                return all(map(self._is_simple_text, parts))
            case ast.FormattedValue(value, _, None):
                return self._is_simple_text(value)
        return isinstance(node, ast.Constant)

    def _error(self, node: ast.expr) -> type[Exception] | None:
        """Give the class of an exception that a `try` may catch, if making it is sure to succeed."""
        if not (self.e.clauses and isinstance(node, ast.Name) and self._is_plain_exception(node)):
            return None
        cls: type[Exception] = self.value(node).known
        takes_any_arguments = not issubclass(cls, OSError | UnicodeError | SyntaxError | BaseExceptionGroup)
        return cls if takes_any_arguments else None

    def _check_exception(self, cls: ast.expr | None, arguments: list[ast.AST | None]) -> None:
        """Note if making an exception may have a side effect. Outside a `try`, the job ends anyway."""
        if not self.e.handlers:
            return
        nodes = [node for part in filter(None, [cls, *arguments]) for node in ast.walk(part)]
        runs_code = any(isinstance(node, ast.Call | ast.NamedExpr | ast.Subscript | ast.Yield) for node in nodes)
        if runs_code or (cls and not self._is_plain_exception(cls)):
            self.e.has_unchecked_code = True

    def _is_plain_exception(self, node: ast.expr) -> bool:
        """Tell whether a node names a class of exceptions that runs no user code when it is made."""
        cls = self.value(node).known
        if not (isinstance(cls, type) and issubclass(cls, BaseException)):
            return False
        return not (is_handwritten(cls.__new__) or is_handwritten(cls.__init__))

    def _Try(self, node: ast.Try) -> None:
        """Compile a `try`.

        Machine code jumps to a handler only where the exception is certain. From all other places that may raise, a
        path that is never taken leads there, so that the handler is checked for side effects.
        """
        if node.finalbody:
            raise Unsupported("`finally` is not compiled", "use `except` and `else`")
        e = self.e
        starts = [Join(e) for _ in node.handlers]
        caught = Handlers(e)
        done = Join(e)

        with suppress(Unreachable):
            clauses = list(map(self._clause_of, node.handlers, starts))
            self._tried(node, caught, clauses)
            self._block(node.orelse)
            done.arrive()

        with suppress(Unreachable):
            caught.close()
            for start in starts:
                e.check_only(start.leave)

        for handler, start in zip(node.handlers, starts, strict=True):
            with suppress(Unreachable):
                start.close()
                self._handle(handler)
                done.arrive()
        done.close()

    def _tried(self, node: ast.Try, caught: Handlers, clauses: list[Clause]) -> None:
        """Write the body of a `try`."""
        caught_outside = self._catches_closing
        self._catches_closing |= any(issubclass(GeneratorExit, clause.classes) for clause in clauses)
        self.e.catches_everything |= self._catches_closing
        self.e.handlers.append(caught)
        try:
            with self.e.catching((*clauses, *self.e.clauses)):
                self._block(node.body)
        finally:
            self.e.handlers.pop()
            self._catches_closing = caught_outside

    def _handle(self, handler: ast.ExceptHandler) -> None:
        """Write the body of an `except`. Its variable is unbound afterwards, as in Python."""
        if handler.name:
            self.bind(handler.name, Value(CAUGHT))
        self._block(handler.body)
        if handler.name:
            self.bind(handler.name, Value(UNBOUND))

    def _clause_of(self, handler: ast.ExceptHandler, start: Join) -> Clause:
        """Give the Clause of an `except`, or UNCAUGHT if its classes are not certain while compiling."""
        if handler.type is None:
            return Clause((BaseException,), start)
        if any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(handler.type)):
            raise Unsupported("the classes after `except` are computed", "name them")
        named = self.value(handler.type)
        classes = named.fields if isinstance(named.type, RecordType) else [named]
        targets: Any = tuple(getattr(each.type, "target", None) for each in classes)
        is_known = all(type(target) is type and issubclass(target, BaseException) for target in targets)
        is_rebound = any(isinstance(node, ast.Name) and self._owner(node.id) for node in ast.walk(handler.type))
        return Clause(targets, start) if is_known and not is_rebound else UNCAUGHT
