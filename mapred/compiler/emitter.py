"""One pass over a function: its variables, its branches and loops, and the way out to the interpreter.

A pass follows the function as it would run, but with types and registers for values, and writes the code as it goes.
Where it learns that a loop or a container needs a wider type than it assumed, another pass follows.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

from mapred.compiler.bounds import Bounds
from mapred.compiler.facts import Facts
from mapred.compiler.interface import TooLong, Unsupported
from mapred.compiler.ir import BasicBlock, Code, Operand, StackSlot, Word
from mapred.compiler.place import Place
from mapred.compiler.ranges import RangeAnalysis
from mapred.compiler.snapshot import Snapshot
from mapred.compiler.types import BOOL, REFUSED, UNBOUND, Cell, MemberType, Packed, Scalar, Type, Union, WideInt, unify
from mapred.compiler.values import NO_VALUE, Value, widened

TOP, END, BASE, ROW, STOP, ODD_ROWS, PLACE, RESULTS = range(8)
"""The fields of `State` in kernels/runtime.h."""
_TURNS_PER_POLL = 256
_MOST_INSTRUCTIONS = 100_000
UNBOUND_VALUE = Value(UNBOUND)

Variables = dict[tuple[int, str], Value]


class Unreachable(Exception):
    """Control does not get past the code that was just written."""


@dataclass(frozen=True, eq=False)
class CallFrame:
    """One call of a function, or one comprehension. Every call is compiled into its caller."""

    site: int
    names: frozenset[str]
    function: FunctionType
    """The outermost function around its source, which has the globals."""
    enclosing: CallFrame | None
    callers: tuple[ast.AST, ...]
    in_library: bool


class Clause(NamedTuple):
    """An `except` that catches these classes. With no `start`, those exceptions are left to the interpreter."""

    classes: tuple[type, ...]
    start: Join | None = None


UNCAUGHT = Clause((BaseException,))


class Tally(StackSlot):
    """A count that goes back to what it was before the record, if the record is given up."""

    def __init__(self, code: Code, slot: int) -> None:
        super().__init__(code)
        self._committed, self.slot, self.total = StackSlot(code), slot, 0
        """A run leaves its `total` in the parameter `slot`."""

    def commit(self) -> None:
        self._committed.set(self.get())

    def undo(self) -> None:
        self.set(self._committed.get())


class Emitter(ABC):
    def __init__(self, facts: Facts, snapshot: Snapshot, place: str, most_instructions: float) -> None:
        """`place` is the file and line of the function. Past `most_instructions`, it raises TooLong."""
        self.facts = facts
        self.ranges = RangeAnalysis(facts)
        self.snapshot = snapshot
        self.watch = snapshot.watch
        self.code = Code("state", "parameters", "start")
        self.state = self.code.arguments[0]
        self.variables: Variables = {}
        self.frames: list[int] = []
        self.frame: CallFrame | None = None
        self.parameter_count = 0
        self.constants: list[tuple[int, object, Type]] = []
        """The parameters that hold values from outside."""
        self.addresses: list[tuple[int, int, object]] = []
        """The parameters that hold addresses, each with what keeps its address valid."""
        self.ascii: set[tuple[Word, ...]] = set()
        """The words of text that is sure to be ASCII."""
        self.tallies: list[Tally] = []
        self.counters: dict[Any, Tally] = {}
        """The tally of each Counter."""
        self.places: dict[Place, tuple[int, BasicBlock]] = {}
        """The number and the way out of each place at which a record may be given up."""
        self.obstacles: dict[str, None] = {}
        self.finds_all_obstacles = False
        """Whether the pass goes on behind what it refuses. Its code is then of no use."""
        self.is_refused = False
        """Whether the path at hand may have ended at an obstacle."""
        self.has_unchecked_code = False
        """Whether the interpreter may come to code that this pass has not seen, and that may have side effects."""
        self.odd_record, self.interrupted = self.code.new_block(), self.code.new_block()
        self.handlers: list[Handlers] = []
        """Those of each `try` around the code that is being written."""
        self.catches_everything = False
        self.clauses: tuple[Clause, ...] = ()
        """Those that an exception would come to from here, from the innermost."""
        self.closable = StackSlot(self.code)
        """How many generators wait at a `yield` whose `try` would catch the GeneratorExit that closes them."""
        self._most_instructions = most_instructions
        self._turns = StackSlot(self.code)
        self._node: ast.AST | None = None
        self._place = Place(place, None)
        self._visits: Counter[Hashable] = Counter()

    @abstractmethod
    def call(self, callee: object, /, *arguments: object, **keywords: object) -> Value:
        """Each of these is a Value or a constant."""

    @abstractmethod
    def each(self, iterable: Value, body: Callable[[Value], object]) -> None: ...

    def truth(self, value: Value) -> Word:
        if value.type is REFUSED:
            return Word(self.code, "undef")
        return (value if value.type is BOOL else self.call(bool, value)).word

    # Where in the source

    @contextmanager
    def at(self, frame: CallFrame, node: ast.AST) -> Iterator[None]:
        before = self.frame, self._node, self._place
        self.frame, self._node = frame, node
        if not frame.in_library:
            self._place = self._place.moved_to(frame.function, node)
        try:
            with self.refusing():
                if self.code.size > _MOST_INSTRUCTIONS:
                    raise Unsupported("the function is too long, with all that it calls", "split it into stages")
                if self.code.size > self._most_instructions:
                    raise TooLong
                yield
        finally:
            self.frame, self._node, self._place = before

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """What is unsupported ends only its own path, as a later pass may find that there is no such path."""
        try:
            yield
        except Unsupported as error:
            if str(REFUSED) not in str(error):
                self.obstacles[f"{self._place}: {self._place.explained(error)}"] = None
            self.is_refused = True
            raise Unreachable from None

    @property
    def position(self) -> Hashable:
        """The construct at hand, in one call of its function. It is the same at this point of every pass."""
        return self.frame and self.frame.site, self._node

    def site(self) -> int:
        """A new number, which is the same at this point of every pass."""
        position = self.position
        self._visits[position] += 1
        return self.facts.sites.setdefault((position, self._visits[position]), len(self.facts.sites))

    def cell(self) -> Cell:
        return self.facts.cell(self.site())

    # Words from outside

    def parameter(self, index: int) -> Word:
        with self.code.inside(self.code.entry):
            return self.code.arguments[1][index]

    def new_parameters(self, count: int) -> int:
        self.parameter_count += count
        return self.parameter_count - count

    def constant(self, target: object, *, literal: bool = True) -> Value:
        """Unless it is `literal`, it is a parameter, so that the same machine code serves when it has changed."""
        held_as = self.snapshot.type_of(target, self.site())
        words: list[Word] = []
        if isinstance(held_as, Scalar | WideInt | MemberType):
            numbers = self.snapshot.words(target, held_as)  # This refuses it here, where its line is known.
            words = list(map(self.code.word, numbers))
            parameters = _parameter_words(held_as, literal)
            if not parameters:
                return Value(held_as, tuple(words), target)
        else:
            parameters = held_as.width
        first = self.new_parameters(held_as.width)
        self.constants.append((first, target, held_as))
        words[:parameters] = [self.parameter(first + i) for i in range(parameters)]
        value = Value(held_as, tuple(words), target)
        return self.ranges.note(value, Bounds(target, target)) if type(target) is int else value

    def address(self, owner: object, address: int | None = None) -> Word:
        """Give a parameter with the address of an object, or with another address that the object keeps valid."""
        slot = self.new_parameters(1)
        self.addresses.append((slot, id(owner) if address is None else address, owner))
        return self.parameter(slot)

    def value(self, held_as: Type, *words: Operand) -> Value:
        return Value(held_as, tuple(map(self.code.word, words)))

    def stored(self, value: Value, cell: Cell) -> Value:
        """Give a value as a container holds it."""
        self.ranges.note_kept(value)
        return widened(self.code, value, cell.widen(value.type))

    def unpack_next_time(self, value: Value) -> None:
        """Note that a value cannot be used as it is. If it is Packed, the next pass unpacks it as it is read."""
        if isinstance(value.type, Packed):
            self.facts.unpacked.add(value.type.source)

    def tally(self) -> Tally:
        self.tallies.append(Tally(self.code, self.new_parameters(1)))
        return self.tallies[-1]

    # Giving a record up

    def guard(self, condition: Operand, error: type[Exception] | None = None) -> None:
        """Leave the record to the interpreter unless this holds. If Python is then sure to raise, that is `error`."""
        if (word := self.code.word(condition)).literal:
            return
        if self.handler_of(error):
            self.choose(word, lambda: None, partial(self.raises, error))
            return
        self.reach_handlers()
        rest = self.code.new_block()
        self.code.branch(word, rest, self._way_out(), likely=True)
        self.code.block = rest

    def raises(self, error: type[Exception] | None = None) -> NoReturn:
        """Python raises an exception here. Unless it is an `error` that is caught, the interpreter gets the record."""
        if start := self.handler_of(error):
            start.leave()
        self.reach_handlers()
        self.code.jump(self._way_out())
        raise Unreachable

    def handler_of(self, error: type[Exception] | None) -> Join | None:
        """Give the start of the `except` that is sure to catch an exception from here, if there is one."""
        return next((each.start for each in self.clauses if error and issubclass(error, each.classes)), None)

    @contextmanager
    def catching(self, clauses: tuple[Clause, ...]) -> Iterator[None]:
        """Write code whose exceptions come to these clauses."""
        before = self.clauses
        self.clauses = clauses
        try:
            yield
        finally:
            self.clauses = before

    def gives_up(self) -> NoReturn:
        """Leave the record to the interpreter, which may well go on from here."""
        self.has_unchecked_code = True
        self.raises()

    def reach_handlers(self) -> None:
        """Note that Python may raise an exception here, with the variables as they are now."""
        for handlers in self.handlers:
            handlers.reach()

    def _way_out(self) -> BasicBlock:
        if self._place not in self.places:
            self.places[self._place] = len(self.places), self.code.new_block()
            number, block = self.places[self._place]
            with self.code.inside(block):
                self.state[PLACE] = number
                self.code.jump(self.odd_record)
        return self.places[self._place][1]

    def routine(self, name: str, *arguments: Operand, guarded: bool = True) -> Word:
        """Call a routine of kernels/runtime.pyx. If `guarded`, a negative result gives the record up."""
        words = (f"i64 {self.code.word(word)}" for word in (self.state, *arguments))
        result = Word(self.code, self.code.call(f"mapred.{name}", "i64", *words))
        if guarded:
            self.guard(result >= 0)
        return result

    def count_turn(self) -> None:
        """Every loop calls this, so that Ctrl-C and the failure of another rank get through."""
        code, poll, rest = self.code, self.code.new_block(), self.code.new_block()
        self._turns.set(turns := self._turns.get() + 1)
        code.branch(turns & (_TURNS_PER_POLL - 1), rest, poll, likely=True)
        code.block = poll
        code.branch(self.routine("poll", guarded=False) >= 0, rest, self.interrupted, likely=True)
        code.block = rest

    # Branches

    def choose(self, condition: Word, if_true: Callable[[], Any], if_false: Callable[[], Any] = lambda: None) -> Value:
        """Write both arms, each of which gives a Value or None, and join them."""
        if condition.literal is not None:
            return (if_true if condition.literal else if_false)() or NO_VALUE
        join, variables = Join(self), self.variables
        blocks = self.code.new_block(), self.code.new_block()
        self.code.branch(condition, *blocks)
        for block, arm in zip(blocks, (if_true, if_false), strict=True):
            self.code.block, self.variables = block, dict(variables)
            with suppress(Unreachable):
                join.arrive(arm() or NO_VALUE)
        return join.close()

    def check_only(self, action: Callable[[], Any]) -> None:
        """Write a branch that is never taken, to make sure that the interpreter meets no side effect there."""
        self.choose(Word(self.code, "0"), action)  # This word is no literal, so it is LLVM that removes the branch.

    def repeat(self, count: Word, body: Callable[[Word], None]) -> None:
        """A plain loop over the positions below `count`, for a body that changes no variable."""
        code, position = self.code, StackSlot(self.code)
        top, inside, done = code.new_block(), code.new_block(), code.new_block()
        position.set(0)
        code.jump(top)
        code.block = top
        code.branch((current := position.get()) < count, inside, done)
        code.block = inside
        body(current)
        position.set(current + 1)
        code.jump(top)
        code.block = done

    def split(self, value: Value, action: Callable[[Value], Any]) -> Value:
        """Write an action for each type that a value may have."""
        if not isinstance(value.type, Union):
            return action(value) or NO_VALUE
        arms = [partial(action, each) for each in value.alternatives]
        rest = arms.pop()
        for position in reversed(range(len(arms))):
            rest = partial(self.choose, value.word.eq(position), arms[position], rest)
        result: Value = rest()
        return result

    def without(self, value: Value, excluded: Type, error: type[Exception] | None = None) -> Value:
        """A value as a narrower type, where Python would raise an exception for the other."""
        return self.split(value, lambda each: self.raises(error) if each.type == excluded else each)


def _parameter_words(held_as: Scalar | WideInt | MemberType, literal: bool) -> int:
    """Count the first words of a constant that are parameters. The code gains too much from knowing the others."""
    if held_as is BOOL or not isinstance(held_as, Scalar):
        return 0
    if held_as.letter in "sy":
        return 1 if literal else 2
    return 0 if literal else min(held_as.width, 2)


class Join:
    """A point at which paths meet, each with its variables and a value."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter, self._frames = emitter, set(emitter.frames)
        self._paths: list[tuple[BasicBlock, Variables, Value]] = []

    def arrive(self, value: Value = NO_VALUE) -> None:
        self._paths.append((self._emitter.code.block, dict(self._emitter.variables), value))

    def leave(self, value: Value = NO_VALUE) -> NoReturn:
        """Arrive from the middle of something, as `break` and `return` do."""
        self.arrive(value)
        raise Unreachable

    def close(self) -> Value:
        """Go on from here."""
        e = self._emitter
        if not self._paths:
            raise Unreachable
        if len(self._paths) == 1:
            e.code.block, e.variables, value = self._paths[0]
            return value
        e.code.block = joined = e.code.new_block()
        names = dict.fromkeys(name for _, variables, _ in self._paths for name in variables if name[0] in self._frames)
        e.variables = {name: self._merged([path[1].get(name, UNBOUND_VALUE) for path in self._paths]) for name in names}
        for block, _, _ in self._paths:
            with e.code.inside(block):
                e.code.jump(joined)
        return self._merged([value for _, _, value in self._paths])

    def _merged(self, values: list[Value]) -> Value:
        code = self._emitter.code
        if all(value is values[0] for value in values):
            return values[0]
        common, blocks, converted = unify(*(value.type for value in values)), [path[0] for path in self._paths], []
        for block, value in zip(blocks, values, strict=True):
            with code.inside(block):
                converted.append(widened(code, value, common).words)
        words = []
        for candidates in zip(*converted, strict=True):
            if len({word.text for word in candidates}) == 1:
                words.append(candidates[0])
            else:
                phi = code.phi(code.block)
                phi.incoming += zip(candidates, blocks, strict=True)
                words.append(phi.word)
        merged = Value(common, tuple(words))
        self._emitter.ranges.note_merged(merged, values)
        return merged


class Handlers(Join):
    """The start of the `except` clauses of one `try`, to which a path leads from wherever its body may raise."""

    def reach(self) -> None:
        if not (self._paths and self._has_variables_of(self._paths[-1][1])):
            self._emitter.check_only(self.leave)

    def _has_variables_of(self, earlier: Variables) -> bool:
        variables = self._emitter.variables.items()
        return all(earlier.get(name) is value for name, value in variables if name[0] in self._frames)
