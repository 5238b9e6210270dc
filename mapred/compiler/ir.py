"""Writing one function of LLVM's intermediate representation, as text.

Every value is a 64-bit word: an integer, an address, a truth value of 0 or 1, or the bits of a float. LLVM removes
the conversions that this takes. Pointers are spelled with their types, which all its versions read.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

SMALLEST = -(2**63)
LARGEST = 2**63 - 1
"""The range of a word, read as a signed integer."""
Operand: TypeAlias = "Word | int"


def bits_of(real: float) -> int:
    """Give the bits of a float as a signed word."""
    return int(struct.unpack("q", struct.pack("d", real))[0])


def _instruction(name: str, fold: Callable[[int, int], int]) -> Callable[[Word, Operand], Word]:
    """Make an operator of Word that writes the instruction `name`. On two literals it calls `fold` instead."""

    def apply(left: Word, other: Operand) -> Word:
        code = left.code
        right = code.word(other)
        if left.literal is not None and right.literal is not None:
            exact = fold(left.literal, right.literal)
            wrapped = (exact - SMALLEST) % 2**64 + SMALLEST
            return code.word(wrapped)
        if name.startswith("icmp"):
            return code.widened(code.emit(f"{name} i64 {left}, {right}"))
        return code.compute(f"{name} i64 {left}, {right}")

    return apply


class Word:
    """A register or a literal. Its operators write instructions, which wrap around and compare with a sign."""

    __slots__ = ("code", "literal", "text")

    def __init__(self, code: Code, text: str, literal: int | None = None) -> None:
        self.code = code
        self.text = text
        self.literal = literal

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError("a word has no value until the code runs")

    __add__ = _instruction("add", operator.add)
    __sub__ = _instruction("sub", operator.sub)
    __mul__ = _instruction("mul", operator.mul)
    __and__ = _instruction("and", operator.and_)
    __or__ = _instruction("or", operator.or_)
    __xor__ = _instruction("xor", operator.xor)
    __rshift__ = _instruction("ashr", operator.rshift)
    __lt__ = _instruction("icmp slt", operator.lt)
    __le__ = _instruction("icmp sle", operator.le)
    __gt__ = _instruction("icmp sgt", operator.gt)
    __ge__ = _instruction("icmp sge", operator.ge)
    eq = _instruction("icmp eq", operator.eq)
    ne = _instruction("icmp ne", operator.ne)
    below = _instruction("icmp ult", lambda a, b: a % 2**64 < b % 2**64)
    """Compare without a sign, which tests whether the word is from 0 up to, but not including, a limit."""

    def between(self, least: int, most: int) -> Word:
        """Test whether the word is from `least` to `most`, both included."""
        return (self >= least) & (self <= most)

    def select(self, if_true: Operand, if_false: Operand) -> Word:
        """Pick one of two operands by the truth of this word, without a branch."""
        code = self.code
        if self.literal is not None:
            chosen = if_true if self.literal else if_false
            return code.word(chosen)
        return code.compute(f"select i1 {code.bit(self)}, i64 {if_true}, i64 {if_false}")

    def __getitem__(self, index: int) -> Word:
        """Load the word at `index` of the array that starts at this address."""
        address = self + 8 * index if index else self
        return self.code.load(address)

    def __setitem__(self, index: int, word: Operand) -> None:
        address = self + 8 * index if index else self
        self.code.store(address, word)

    def load(self, count: int) -> tuple[Word, ...]:
        """Load `count` consecutive words from this address."""
        return tuple(self[index] for index in range(count))

    def store(self, words: Sequence[Operand]) -> None:
        """Store consecutive words at this address."""
        for index, word in enumerate(words):
            self[index] = word


def compared(comparison: Callable[[Any, Any], Any], left: Any, right: Any) -> Word:
    """Apply `operator.eq` or an ordering to words of any width, whose own `==` only tests their identity."""
    result: Word = left.eq(right) if comparison is operator.eq else comparison(left, right)
    return result


@dataclass
class Phi:
    """A word that depends on the block which control came from."""

    word: Word
    incoming: list[tuple[Word, BasicBlock]] = field(default_factory=list)

    def __str__(self) -> str:
        incoming = ", ".join(f"[{word}, %{block.label}]" for word, block in self.incoming)
        return f"{self.word} = phi i64 {incoming}"


@dataclass
class BasicBlock:
    """Instructions that run in sequence, and the branch or return at their `end`."""

    label: str
    lines: list[str | Phi] = field(default_factory=list)
    end: str = "unreachable"


class StackSlot:
    """A word that can be set from anywhere in the function."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._pointer = code.emit("alloca i64", code.entry)
        code.entry.lines.append(f"store i64 0, i64* {self._pointer}")

    def get(self) -> Word:
        return self._code.compute(f"load i64, i64* {self._pointer}")

    def set(self, word: Operand) -> None:
        self._code.write(f"store i64 {word}, i64* {self._pointer}")


class Code:
    """The LLVM function `run` while it is written. It takes the named words and returns one.

    Instructions go to the end of `block`.
    """

    def __init__(self, *arguments: str) -> None:
        self.arguments = [Word(self, f"%{name}") for name in arguments]
        self.size = 0
        """How many registers have been defined. This numbers the next one, and measures the function's length."""
        self._blocks: list[BasicBlock] = []
        self._declarations: dict[str, None] = {}
        self.entry = self.new_block()
        self.block = self.entry

    def __str__(self) -> str:
        arguments = ", ".join(f"i64 {argument}" for argument in self.arguments)
        lines = [*self._declarations, f"define i64 @run({arguments}) nounwind {{"]
        for block in self._blocks:
            lines += [f"{block.label}:", *map(str, block.lines), block.end]
        return "\n".join([*lines, "}", '!0 = !{!"branch_weights", i32 2000, i32 1}'])

    def word(self, operand: Operand) -> Word:
        """Give an operand as a Word. An int becomes a literal."""
        if isinstance(operand, Word):
            return operand
        literal = int(operand)
        return Word(self, str(literal), literal)

    def write(self, instruction: str) -> None:
        """Write an instruction that has no result."""
        self.block.lines.append(instruction)

    def emit(self, instruction: str, block: BasicBlock | None = None) -> str:
        """Write an instruction, and give the register of its result."""
        self.size += 1
        (block or self.block).lines.append(f"%r{self.size} = {instruction}")
        return f"%r{self.size}"

    def compute(self, instruction: str) -> Word:
        """Write an instruction whose result is an i64, and give that as a Word."""
        return Word(self, self.emit(instruction))

    def bit(self, word: Word) -> str:
        """Give an i1 register that tells whether a word is not zero."""
        return self.emit(f"icmp ne i64 {word}, 0")

    def widened(self, bit: str) -> Word:
        """Turn an i1 register into a word of 0 or 1."""
        return self.compute(f"zext i1 {bit} to i64")

    # Control

    def new_block(self) -> BasicBlock:
        self._blocks.append(BasicBlock(f"b{len(self._blocks)}"))
        return self._blocks[-1]

    @contextmanager
    def inside(self, block: BasicBlock) -> Iterator[None]:
        """Send instructions to another block for the length of a `with` statement."""
        current = self.block
        self.block = block
        try:
            yield
        finally:
            self.block = current

    def jump(self, target: BasicBlock) -> None:
        self.block.end = f"br label %{target.label}"

    def branch(self, condition: Word, if_true: BasicBlock, if_false: BasicBlock, *, likely: bool = False) -> None:
        """End the current block with a branch. `likely` tells LLVM that the condition nearly always holds."""
        weights = ", !prof !0" if likely else ""
        self.block.end = f"br i1 {self.bit(condition)}, label %{if_true.label}, label %{if_false.label}{weights}"

    def phi(self, block: BasicBlock) -> Phi:
        """Put a phi at the start of a block. The caller adds its incoming words."""
        self.size += 1
        phi = Phi(Word(self, f"%r{self.size}"))
        block.lines.insert(0, phi)
        return phi

    def call(self, name: str, result: str, *arguments: str, pure: bool = False) -> str:
        """Declare and call a function whose return type is `result`, and give the register of its result.

        Each argument is a type and an operand, as in "i64 %r1". LLVM may move a `pure` call out of a loop.
        """
        types = ", ".join(argument.rpartition(" ")[0] for argument in arguments)
        attributes = "nounwind readnone speculatable willreturn" if pure else "nounwind"
        self._declarations[f"declare {result} @{name}({types}) {attributes}"] = None
        return self.emit(f"call {result} @{name}({', '.join(arguments)})")

    def call_at(self, address: Word, *arguments: Operand) -> Word:
        """Call a C function of pointers and integers. Of a narrower result, only the low bits mean anything."""
        types = ", ".join(["i64"] * len(arguments))
        operands = ", ".join(f"i64 {each}" for each in arguments)
        function = self.emit(f"inttoptr i64 {address} to i64 ({types})*")
        return self.compute(f"call i64 {function}({operands}) nounwind")

    # Memory

    def _pointer(self, address: Word, pointee: str) -> str:
        """Give a register that holds an address as a pointer to the LLVM type `pointee`."""
        return self.emit(f"inttoptr i64 {address} to {pointee}*")

    def load(self, address: Word, kind: str = "i", size: int = 8) -> Word:
        """Load a number into a word. `kind` and `size` are the `kind` and the `itemsize` of its numpy dtype."""
        name = "float" if (kind, size) == ("f", 4) else f"i{8 * size}"
        pointer = self._pointer(address, name)
        loaded = self.emit(f"load {name}, {name}* {pointer}, align 1")
        if name == "float":
            return self.from_double(self.emit(f"fpext float {loaded} to double"))
        if size == 8:
            return Word(self, loaded)
        extension = "sext" if kind == "i" else "zext"
        word = self.compute(f"{extension} {name} {loaded} to i64")
        return word.ne(0) if kind == "b" else word

    def store(self, address: Word, word: Operand, size: int = 8) -> None:
        """Store the lowest `size` bytes of a word."""
        name = f"i{8 * size}"
        narrowed = word if size == 8 else self.emit(f"trunc i64 {word} to {name}")
        pointer = self._pointer(address, name)
        self.write(f"store {name} {narrowed}, {name}* {pointer}")

    def on_stack(self, words: Sequence[Word]) -> Word:
        """Copy words to the stack, and give their address."""
        address = self.room_on_stack(len(words))
        address.store(words)
        return address

    def room_on_stack(self, count: int) -> Word:
        """Reserve `count` words on the stack, and give their address."""
        array = self.emit(f"alloca i64, i64 {count + 1}", self.entry)
        return self.compute(f"ptrtoint i64* {array} to i64")

    def copy(self, target: Word, source: Word, size: Word) -> None:
        """Copy `size` bytes from one address to another."""
        pointers = [f"i8* {self._pointer(address, 'i8')}" for address in (target, source)]
        self.call("memcpy", "i8*", *pointers, f"i64 {size}")

    def same_bytes(self, first: Word, second: Word, size: Word) -> Word:
        """Test whether the `size` bytes at two addresses are equal."""
        pointers = [f"i8* {self._pointer(address, 'i8')}" for address in (first, second)]
        order = self.call("memcmp", "i32", *pointers, f"i64 {size}")
        return self.widened(self.emit(f"icmp eq i32 {order}, 0"))

    # Arithmetic

    def checked(self, name: str, left: Word, right: Word) -> tuple[Word, Word]:
        """Give the result of the operation "add", "sub" or "mul", and whether it fits in a signed word."""
        pair = self.call(f"llvm.s{name}.with.overflow.i64", "{i64, i1}", f"i64 {left}", f"i64 {right}")
        overflow = self.widened(self.emit(f"extractvalue {{i64, i1}} {pair}, 1"))
        return self.compute(f"extractvalue {{i64, i1}} {pair}, 0"), overflow.eq(0)

    def double(self, word: Word | float) -> str:
        """Give a register of type double that holds a float, or the bits of a word."""
        bits = word if isinstance(word, Word) else bits_of(word)
        return self.emit(f"bitcast i64 {bits} to double")

    def from_double(self, register: str) -> Word:
        """Give the bits of a register of type double as a word."""
        return self.compute(f"bitcast double {register} to i64")

    def float_arithmetic(self, name: str, left: Word, right: Word | float) -> Word:
        """Apply an instruction such as "fadd" to two floats."""
        return self.from_double(self.emit(f"{name} double {self.double(left)}, {self.double(right)}"))

    def float_compare(self, predicate: str, left: Word, right: Word | float) -> Word:
        """Compare two floats by a predicate of `fcmp`, such as "olt"."""
        return self.widened(self.emit(f"fcmp {predicate} double {self.double(left)}, {self.double(right)}"))

    def float_call(self, name: str, *arguments: Word) -> Word:
        """Call a function that takes doubles and returns one."""
        return self.from_double(self.call(name, "double", *(f"double {self.double(word)}" for word in arguments)))

    def int_to_float(self, word: Word) -> Word:
        return self.from_double(self.emit(f"sitofp i64 {word} to double"))

    def unsigned_to_float(self, word: Word) -> Word:
        return self.from_double(self.emit(f"uitofp i64 {word} to double"))

    def float_to_int(self, word: Word) -> Word:
        return self.compute(f"fptosi double {self.double(word)} to i64")

    def to_single_precision(self, word: Word) -> Word:
        """Round a float to the nearest float32. The result is still held as a double."""
        single = self.emit(f"fptrunc double {self.double(word)} to float")
        return self.from_double(self.emit(f"fpext float {single} to double"))
