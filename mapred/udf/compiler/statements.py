"""Compiling statements."""

import ast
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from mapred.udf.compiler.classes import is_handwritten
from mapred.udf.compiler.emitter import Emitter, Frame, Handlers, Join, Loop, Unreachable
from mapred.udf.compiler.expressions import OPERATORS, Expressions
from mapred.udf.compiler.interface import Unsupported
from mapred.udf.compiler.ir import Word
from mapred.udf.compiler.source import Definition
from mapred.udf.compiler.types import BOOL, UNBOUND, RecordType
from mapred.udf.compiler.values import NO_VALUE, Value, record


class _Exits(NamedTuple):
    """Where `break` and `continue` lead."""

    done: Join
    again: Join


class Statements(Expressions):
    """The body of one call. A generator's values go to `consumer`."""

    def __init__(self, emitter: Emitter, frame: Frame, consumer: Callable[[Value], object] | None = None) -> None:
        super().__init__(emitter, frame)
        self._consumer, self._returned = consumer, Join(emitter)
        self._loops: list[_Exits] = []
        self._catches_closing = False
        """Whether a `try` around the statement at hand catches GeneratorExit."""

    def result_of(self, definition: Definition) -> Value:
        if isinstance(definition, ast.Lambda):
            return self.value(definition.body)
        with suppress(Unreachable):
            self._block(definition.body)
            self._returned.arrive()
        return self._returned.close()

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.YieldFrom):
            self.e.each(self.value(node.value.value), self._give)
        elif not isinstance(node.value, ast.Constant):
            self.value(node.value)

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Unsupported("a decorator inside a function is not compiled")
        self.bind(node.name, self.closure(node))

    def _Nonlocal(self, node: ast.Nonlocal) -> None:
        """Assigning finds the frame that has the name, and refuses if there is none."""

    def _Global(self, node: ast.Global) -> None:
        if any(map(self._owner, node.names)):
            raise Unsupported("a global that hides a variable is not compiled")

    # Assignment

    def _Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        e, in_place = self.e, getattr(operator, f"i{OPERATORS[type(node.op)]}")
        if isinstance(node.target, ast.Subscript):
            container, index = self.value(node.target.value), self.value(node.target.slice)
            result = e.call(in_place, e.call(operator.getitem, container, index), self.value(node.value))
            e.call(operator.setitem, container, index, result)
        else:
            self.assign(node.target, e.call(in_place, self.value(node.target), self.value(node.value)))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Slice):
                self.assign(target, record([]))
            elif isinstance(target, ast.Subscript):
                self.e.call(operator.delitem, self.value(target.value), self.value(target.slice))
            elif isinstance(target, ast.Name):
                self.value(target)
                self.bind(target.id, Value(UNBOUND))
            else:
                raise Unsupported("deleting this is not compiled")

    # Results

    def _Return(self, node: ast.Return) -> None:
        self._returned.leave(self.value(node.value))

    def _Yield(self, node: ast.Yield) -> Value:
        self._give(self.value(node.value))
        return NO_VALUE

    def _give(self, item: Value) -> None:
        """Run the consumer on an item. If it never asks for the next one, Python closes the generator."""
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
                self.e.choose(
                    self._fits(cases[0], subject), lambda: self._block(cases[0].body), lambda: first_of(cases[1:])
                )

        first_of(node.cases)

    def _fits(self, case: ast.match_case, subject: Value) -> Word:
        matched = self._matched(case.pattern, subject)
        if (condition := case.guard) is None:
            return matched.word
        return self.e.choose(matched.word, lambda: Value(BOOL, (self.test(condition),)), lambda: matched).word

    def _matched(self, pattern: ast.pattern, subject: Value) -> Value:
        match pattern:
            case ast.MatchValue(value):
                return self.e.call(bool, self.e.call(operator.eq, subject, self.value(value)))
            case ast.MatchSingleton(constant):
                return self.e.call(operator.is_, subject, constant)
            case ast.MatchOr(patterns):
                return self._until([partial(self._matched, each, subject) for each in patterns], True)
            case ast.MatchAs(None, name):
                if name:
                    self.bind(name, subject)
                return self.e.constant(True)
        raise Unsupported("only patterns of values and names are compiled")

    # Loops

    def _While(self, node: ast.While) -> None:
        done, loop = Join(self.e), Loop(self.e)

        def turn() -> None:
            self._turn(done, partial(self._block, node.body))
            loop.repeat()
            raise Unreachable

        self._finish(done, node, lambda: self.e.choose(self.test(node.test), turn))

    def _For(self, node: ast.For) -> None:
        items, done = self.value(node.iter), Join(self.e)

        def body(item: Value) -> None:
            self.assign(node.target, item)
            self._block(node.body)

        self._finish(done, node, lambda: self.e.each(items, lambda item: self._turn(done, partial(body, item))))

    def _turn(self, done: Join, body: Callable[[], None]) -> None:
        again = Join(self.e)
        self._loops.append(_Exits(done, again))
        with suppress(Unreachable):
            body()
            again.arrive()
        self._loops.pop()
        again.close()

    def _finish(self, done: Join, node: ast.For | ast.While, turns: Callable[[], object]) -> None:
        with suppress(Unreachable):
            turns()
            self._block(node.orelse)
            done.arrive()
        done.close()

    def _Break(self, node: ast.Break) -> None:
        self._loops[-1].done.leave()

    def _Continue(self, node: ast.Continue) -> None:
        self._loops[-1].again.leave()

    # Exceptions, which are all the interpreter's

    def _Raise(self, node: ast.Raise) -> None:
        match node.exc:
            case ast.Call(cls, arguments, keywords):
                self._check_exception(cls, [*arguments, *keywords, node.cause])
            case _:
                self._check_exception(node.exc, [node.cause])
        self.e.raises()

    def _Assert(self, node: ast.Assert) -> None:
        if __debug__:
            self._check_exception(None, [node.msg])
            self.e.guard(self.test(node.test))

    def _check_exception(self, cls: ast.expr | None, arguments: list[ast.AST | None]) -> None:
        """Note if making an exception may have a side effect. That is of no account where it ends the job."""
        if not self.e.handlers:
            return
        nodes = [node for part in filter(None, [cls, *arguments]) for node in ast.walk(part)]
        runs_code = any(isinstance(node, ast.Call | ast.NamedExpr | ast.Subscript | ast.Yield) for node in nodes)
        if runs_code or (cls and not self._is_plain_exception(cls)):
            self.e.has_unchecked_code = True

    def _is_plain_exception(self, node: ast.expr) -> bool:
        cls = self.value(node).known
        if not (isinstance(cls, type) and issubclass(cls, BaseException)):
            return False
        return not (is_handwritten(cls.__new__) or is_handwritten(cls.__init__))

    def _Try(self, node: ast.Try) -> None:
        """The handlers never run as machine code. They are compiled to make sure that they have no side effects."""
        if node.finalbody:
            raise Unsupported("`finally` is not compiled")
        e = self.e
        caught = Handlers(e)
        done = Join(e)
        with suppress(Unreachable):
            self._tried(node, caught)
            self._block(node.orelse)
            done.arrive()

        def handle(handler: ast.ExceptHandler) -> None:
            if handler.name:
                self.bind(handler.name, Value(UNBOUND))
            self._block(handler.body)
            done.leave()

        with suppress(Unreachable):
            caught.close()
            for handler in node.handlers:
                e.check_only(partial(handle, handler))
        done.close()

    def _tried(self, node: ast.Try, caught: Handlers) -> None:
        """Write the body of a `try`."""
        caught_outside = self._catches_closing
        catch_closing = list(map(self._catches_generator_exit, node.handlers))
        self._catches_closing = caught_outside or any(catch_closing)
        self.e.handlers.append(caught)
        try:
            self._block(node.body)
        finally:
            self.e.handlers.pop()
            self._catches_closing = caught_outside

    def _catches_generator_exit(self, handler: ast.ExceptHandler) -> bool:
        if handler.type is None:
            return True
        named = self.value(handler.type)
        classes = named.fields if isinstance(named.type, RecordType) else [named]
        targets = [getattr(each.type, "target", None) for each in classes]
        return not all(isinstance(target, type) and not issubclass(GeneratorExit, target) for target in targets)
