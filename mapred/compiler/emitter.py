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
from mapred.compiler.facts import Facts, LocalVariable
from mapred.compiler.interface import TooLong, Unsupported
from mapred.compiler.ir import BasicBlock, Code, Operand, StackSlot, Word
from mapred.compiler.place import Place
from mapred.compiler.ranges import RangeAnalysis
from mapred.compiler.snapshot import Snapshot
from mapred.compiler.types import BOOL, REFUSED, UNBOUND, Cell, MemberType, Packed, Scalar, Type, Union, WideInt, unify
from mapred.compiler.values import NO_VALUE, Value, widened

TOP, END, BASE, ROW, STOP, FALLBACK_ROWS, PLACE, RESULTS = range(8)
"""The fields of `State` in kernels/runtime.h."""
_TURNS_PER_POLL = 256
_MOST_INSTRUCTIONS = 100_000
UNBOUND_VALUE = Value(UNBOUND)

Variables = dict[LocalVariable, Value]


class Unreachable(Exception):
    """Control does not get past the code that was just written."""


@dataclass(frozen=True, eq=False)
class CallFrame:
    """One call of a function, or one comprehension. Every call is compiled into its caller."""

    site: int
    """The number that tells this frame from all others, and is the same in every pass."""
    names: frozenset[str]
    """The names of the frame's own variables."""
    function: FunctionType
    """The outermost function around the frame's source, which has the globals."""
    enclosing: CallFrame | None
    """For an inner function or a comprehension, the frame that it was defined in."""
    callers: tuple[ast.AST, ...]
    """The definitions of the calls in progress, this one included, by which recursion is noticed."""
    in_library: bool
    """Whether the function is one of the compiler's own builtins."""


class Clause(NamedTuple):
    """An `except` that catches these classes. With no `start`, those exceptions are left to the interpreter."""

    classes: tuple[type, ...]
    start: Join | None = None


UNCAUGHT = Clause((BaseException,))


class ConstantParameter(NamedTuple):
    """A value from outside whose words are passed in the parameters from `first` on."""

    first: int
    target: object
    held_as: Type


class AddressParameter(NamedTuple):
    """An address that is passed in a parameter."""

    slot: int
    address: int
    owner: object
    """The object that keeps the address valid."""


class _WayOut(NamedTuple):
    """The block that gives a record up at one place in the source, and the number that it reports for the place."""

    number: int
    block: BasicBlock


class Tally(StackSlot):
    """A count that goes back to what it was before the record, if the record is given up."""

    def __init__(self, code: Code, slot: int) -> None:
        super().__init__(code)
        self._committed = StackSlot(code)
        self.slot = slot
        """The parameter in which a run leaves its final count."""
        self.total = 0
        """The final count of the last run."""

    def commit(self) -> None:
        self._committed.set(self.get())

    def undo(self) -> None:
        self.set(self._committed.get())


class Emitter(ABC):
    """The state of one pass, and the means to write control flow. `calls.Translator` adds calls and iteration."""

    def __init__(self, facts: Facts, snapshot: Snapshot, place: str, most_instructions: float) -> None:
        """Start a pass. `place` is the function's file and line. Past `most_instructions`, it raises TooLong."""
        self.facts = facts
        self.ranges = RangeAnalysis(facts)
        self.snapshot = snapshot
        self.watch = snapshot.watch
        self.code = Code("state", "parameters", "start")
        self.state, self.parameters, self.start_row = self.code.arguments
        """The arguments of the machine code: the addresses of `State` and of the parameters, and the first row."""
        self.variables: Variables = {}
        self.frames: list[int] = []
        """The sites of the frames whose variables are alive."""
        self.frame: CallFrame | None = None
        self.parameter_count = 0
        self.constants: list[ConstantParameter] = []
        self.addresses: list[AddressParameter] = []
        self.ascii: set[tuple[Word, ...]] = set()
        """The words of text that is sure to be ASCII."""
        self.tallies: list[Tally] = []
        self.counters: dict[Any, Tally] = {}
        """The tally of each Counter."""
        self.places: dict[Place, _WayOut] = {}
        """The places at which a record may be given up, in the order of their numbers."""
        self.obstacles: dict[str, None] = {}
        """The messages about what was refused, as an ordered set."""
        self.finds_all_obstacles = False
        """Whether the pass goes on behind what it refuses. Its code is then of no use."""
        self.is_refused = False
        """Whether the path at hand may have ended at an obstacle."""
        self.has_unchecked_code = False
        """Whether the interpreter may come to code that this pass has not seen, and that may have side effects."""
        self.fallback_row = self.code.new_block()
        """The block that leaves the current record to the interpreter."""
        self.interrupted = self.code.new_block()
        """The block that ends the run before the current record."""
        self.handlers: list[Handlers] = []
        """The handlers of each `try` around the code that is being written."""
        self.catches_everything = False
        """Whether some `except` catches more than errors, as a bare one does."""
        self.clauses: tuple[Clause, ...] = ()
        """The `except` clauses that an exception from here would come to, innermost first."""
        self.closable = StackSlot(self.code)
        """How many generators wait at a `yield` whose `try` would catch the GeneratorExit that closes them."""
        self._most_instructions = most_instructions
        self._turns = StackSlot(self.code)
        self._node: ast.AST | None = None
        self._place = Place(place, None)
        self._visits: Counter[Hashable] = Counter()

    @abstractmethod
    def call(self, callee: object, /, *arguments: object, **keywords: object) -> Value:
        """Write a call, and give its result. The callee and each argument is a Value or a Python constant."""

    @abstractmethod
    def each(self, iterable: Value, body: Callable[[Value], object]) -> None:
        """Write a loop over an iterable. `body` writes the code for an item, and may be called more than once."""

    def truth(self, value: Value) -> Word:
        """Give `bool(value)` as a word of 0 or 1."""
        if value.type is REFUSED:
            return Word(self.code, "undef")
        if value.type is BOOL:
            return value.word
        return self.call(bool, value).word

    # Where in the source

    @contextmanager
    def at(self, frame: CallFrame, node: ast.AST) -> Iterator[None]:
        """Write the code for one node of the source. Obstacles and fallback rows in it are reported at that node."""
        outer_frame = self.frame
        outer_node = self._node
        outer_place = self._place
        self.frame = frame
        self._node = node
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
            self.frame = outer_frame
            self._node = outer_node
            self._place = outer_place

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Note an Unsupported from the block as an obstacle, and raise Unreachable in its place.

        What is unsupported ends only its own path, as a later pass may find that there is no such path.
        """
        try:
            yield
        except Unsupported as error:
            follows_from_earlier_obstacle = str(REFUSED) in str(error)
            if not follows_from_earlier_obstacle:
                self.obstacles[f"{self._place}: {self._place.explained(error)}"] = None
            self.is_refused = True
            raise Unreachable from None

    @property
    def position(self) -> Hashable:
        """The construct at hand, in one call of its function. It is the same at this point of every pass."""
        frame_site = self.frame.site if self.frame else None
        return frame_site, self._node

    def site(self) -> int:
        """Give a new number for this point of the pass. Every pass gets the same number here."""
        position = self.position
        self._visits[position] += 1
        return self.facts.sites.setdefault((position, self._visits[position]), len(self.facts.sites))

    def cell(self) -> Cell:
        """Give the cell for the items of a container that is made here."""
        return self.facts.cell(self.site())

    # Words from outside

    def parameter(self, index: int) -> Word:
        """Load a parameter. The load goes into the entry block, so it is done once for each run."""
        with self.code.inside(self.code.entry):
            return self.parameters[index]

    def new_parameters(self, count: int) -> int:
        """Reserve `count` consecutive parameters, and give the index of the first."""
        first = self.parameter_count
        self.parameter_count += count
        return first

    def constant(self, target: object, *, literal: bool = True) -> Value:
        """Give a Python object as a value.

        Unless it is `literal`, it is passed in parameters, so that the same machine code serves when it has changed.
        """
        held_as = self.snapshot.type_of(target, self.site())
        words: list[Word] = []
        if isinstance(held_as, Scalar | WideInt | MemberType):
            numbers = self.snapshot.words(target, held_as)  # This refuses it here, where its line is known.
            words = list(map(self.code.word, numbers))
            passed_words = _parameter_words(held_as, literal=literal)
            if not passed_words:
                return Value(held_as, tuple(words), known=target)
        else:
            passed_words = held_as.width

        first = self.new_parameters(held_as.width)
        self.constants.append(ConstantParameter(first, target, held_as))
        words[:passed_words] = [self.parameter(first + i) for i in range(passed_words)]
        value = Value(held_as, tuple(words), known=target)
        if type(target) is int:
            self.ranges.note(value, Bounds(target, target))
        return value

    def address(self, owner: object, address: int | None = None) -> Word:
        """Give a parameter with the address of an object, or with another address that the object keeps valid."""
        slot = self.new_parameters(1)
        if address is None:
            address = id(owner)
        self.addresses.append(AddressParameter(slot, address, owner))
        return self.parameter(slot)

    def value(self, held_as: Type, *words: Operand) -> Value:
        """Make a value of a type from words and ints."""
        return Value(held_as, tuple(map(self.code.word, words)))

    def stored(self, value: Value, cell: Cell) -> Value:
        """Convert a value to the type of a container's items, which is first widened to hold it."""
        self.ranges.note_kept(value)
        return widened(self.code, value, cell.widen(value.type))

    def unpack_next_time(self, value: Value) -> None:
        """Note that a value cannot be used as it is. If it is Packed, the next pass unpacks it as it is read."""
        if isinstance(value.type, Packed):
            self.facts.unpacked.add(value.type.source)

    def tally(self) -> Tally:
        """Make a Tally that the loop over rows commits or undoes after each record."""
        self.tallies.append(Tally(self.code, self.new_parameters(1)))
        return self.tallies[-1]

    # Giving a record up

    def guard(self, condition: Operand, error: type[Exception] | None = None) -> None:
        """Write a check that leaves the record to the interpreter unless a condition holds.

        If Python is sure to raise where it does not hold, `error` is the class raised, which an `except` may catch.
        """
        word = self.code.word(condition)
        if word.literal:
            return
        if self.handler_of(error):
            self.choose(word, lambda: None, partial(self.raises, error))
            return
        self.reach_handlers()
        rest = self.code.new_block()
        self.code.branch(word, rest, self._way_out(), likely=True)
        self.code.block = rest

    def raises(self, error: type[Exception] | None = None) -> NoReturn:
        """End the current path where Python raises an exception.

        If its class is given as `error` and an `except` catches that, the path leads there. If not, the interpreter
        gets the record.
        """
        start = self.handler_of(error)
        if start:
            start.leave()
        self.reach_handlers()
        self.code.jump(self._way_out())
        raise Unreachable

    def handler_of(self, error: type[Exception] | None) -> Join | None:
        """Give the start of the `except` that is sure to catch an exception from here, if there is one."""
        if error is None:
            return None
        for clause in self.clauses:
            if issubclass(error, clause.classes):
                return clause.start
        return None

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
        """Give the block that notes the current place and leaves the record to the interpreter."""
        if self._place not in self.places:
            way_out = _WayOut(number=len(self.places), block=self.code.new_block())
            self.places[self._place] = way_out
            with self.code.inside(way_out.block):
                self.state[PLACE] = way_out.number
                self.code.jump(self.fallback_row)
        return self.places[self._place].block

    def routine(self, name: str, *arguments: Operand, guarded: bool = True) -> Word:
        """Call a routine of kernels/runtime.pyx. If `guarded`, a negative result gives the record up."""
        words = (f"i64 {self.code.word(word)}" for word in (self.state, *arguments))
        result = Word(self.code, self.code.call(f"mapred.{name}", "i64", *words))
        if guarded:
            self.guard(result >= 0)
        return result

    def count_turn(self) -> None:
        """Count a turn of a loop, and poll now and then, so that Ctrl-C and another rank's failure get through.

        Every loop calls this.
        """
        code = self.code
        poll = code.new_block()
        rest = code.new_block()
        turns = self._turns.get() + 1
        self._turns.set(turns)
        code.branch(turns & (_TURNS_PER_POLL - 1), rest, poll, likely=True)

        code.block = poll
        may_go_on = self.routine("poll", guarded=False) >= 0
        code.branch(may_go_on, rest, self.interrupted, likely=True)

        code.block = rest

    # Branches

    def choose(self, condition: Word, if_true: Callable[[], Any], if_false: Callable[[], Any] = lambda: None) -> Value:
        """Write an `if` whose two arms each give a Value or None, and give the merged value.

        If the condition is a literal, only the arm that is taken is written.
        """
        if condition.literal is not None:
            taken = if_true if condition.literal else if_false
            return taken() or NO_VALUE

        join = Join(self)
        variables = self.variables
        true_block = self.code.new_block()
        false_block = self.code.new_block()
        self.code.branch(condition, true_block, false_block)
        for block, arm in [(true_block, if_true), (false_block, if_false)]:
            self.code.block = block
            self.variables = dict(variables)
            with suppress(Unreachable):
                join.arrive(arm() or NO_VALUE)
        return join.close()

    def check_only(self, action: Callable[[], Any]) -> None:
        """Write a branch that is never taken, to make sure that the interpreter meets no side effect there."""
        self.choose(Word(self.code, "0"), action)  # This word is no literal, so it is LLVM that removes the branch.

    def repeat(self, count: Word, body: Callable[[Word], None]) -> None:
        """Write a plain loop over the positions below `count`, for a body that changes no variable."""
        code = self.code
        position = StackSlot(code)
        top = code.new_block()
        inside = code.new_block()
        done = code.new_block()
        position.set(0)
        code.jump(top)

        code.block = top
        current = position.get()
        code.branch(current < count, inside, done)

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
        # Build a chain of if and elif on the tag, from its last `else` backwards.
        rest = arms.pop()
        for position in reversed(range(len(arms))):
            rest = partial(self.choose, value.word.eq(position), arms[position], rest)
        result: Value = rest()
        return result

    def without(self, value: Value, excluded: Type, error: type[Exception] | None = None) -> Value:
        """Narrow a value's type by dropping the alternative `excluded`, for which Python would raise `error`."""

        def unless_excluded(alternative: Value) -> Value:
            if alternative.type == excluded:
                self.raises(error)
            return alternative

        return self.split(value, unless_excluded)


def _parameter_words(held_as: Scalar | WideInt | MemberType, *, literal: bool) -> int:
    """Count the first words of a constant that are parameters. The code gains too much from knowing the others."""
    if held_as is BOOL or not isinstance(held_as, Scalar):
        return 0
    if held_as.letter in "sy":  # Text is an address, which is always a parameter, and a size.
        return 1 if literal else 2
    return 0 if literal else min(held_as.width, 2)


class _Arrival(NamedTuple):
    """One path into a Join: the block that it ends in, and its variables and its value there."""

    block: BasicBlock
    variables: Variables
    value: Value


class Join:
    """A point at which paths meet, each with its variables and a value."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._frames = set(emitter.frames)
        self._paths: list[_Arrival] = []

    def arrive(self, value: Value = NO_VALUE) -> None:
        """Note that the current path leads here. Its jump is written by `close`."""
        e = self._emitter
        self._paths.append(_Arrival(e.code.block, dict(e.variables), value))

    def leave(self, value: Value = NO_VALUE) -> NoReturn:
        """Lead the current path here and end it, as `break` and `return` do."""
        self.arrive(value)
        raise Unreachable

    def close(self) -> Value:
        """Merge the paths that have arrived, go on writing behind them, and give their merged value."""
        e = self._emitter
        paths = self._paths
        if not paths:
            raise Unreachable
        if len(paths) == 1:
            e.code.block = paths[0].block
            e.variables = paths[0].variables
            return paths[0].value

        joined = e.code.new_block()
        e.code.block = joined
        variables: Variables = {}
        for variable in dict.fromkeys(variable for path in paths for variable in path.variables):
            if variable.frame in self._frames:
                variables[variable] = self._merged([path.variables.get(variable, UNBOUND_VALUE) for path in paths])
        e.variables = variables

        for path in paths:
            with e.code.inside(path.block):
                e.code.jump(joined)
        return self._merged([path.value for path in paths])

    def _merged(self, values: list[Value]) -> Value:
        """Merge a value from each path into one of their common type, with a phi for each word that differs."""
        code = self._emitter.code
        if all(value is values[0] for value in values):
            return values[0]

        common = unify(*(value.type for value in values))
        blocks = [path.block for path in self._paths]
        converted = []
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
        """Add a path from here that is never taken, unless the last such path had the same variables."""
        is_known = self._paths and self._has_variables_of(self._paths[-1].variables)
        if not is_known:
            self._emitter.check_only(self.leave)

    def _has_variables_of(self, earlier: Variables) -> bool:
        """Tell whether each variable that the handlers can see still has its earlier value."""
        current = self._emitter.variables.items()
        return all(earlier.get(variable) is value for variable, value in current if variable.frame in self._frames)
