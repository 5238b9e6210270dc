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

SMALLEST, LARGEST = -(2**63), 2**63 - 1
Operand: TypeAlias = "Word | int"


def bits_of(real: float) -> int:
    return int(struct.unpack("q", struct.pack("d", real))[0])


def _instruction(name: str, fold: Callable[[int, int], int]) -> Callable[[Word, Operand], Word]:
    def apply(left: Word, other: Operand) -> Word:
        code, right = left.code, left.code.word(other)
        if left.literal is not None and right.literal is not None:
            return code.word((fold(left.literal, right.literal) - SMALLEST) % 2**64 + SMALLEST)
        if name.startswith("icmp"):
            return code.widened(code.emit(f"{name} i64 {left}, {right}"))
        return code.compute(f"{name} i64 {left}, {right}")

    return apply


class Word:
    """A register or a literal. Its operators write instructions, which wrap around and compare with a sign."""

    __slots__ = ("code", "literal", "text")

    def __init__(self, code: Code, text: str, literal: int | None = None) -> None:
        self.code, self.text, self.literal = code, text, literal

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
    """Whether it is from 0 up to, but not including, a limit."""

    def between(self, least: int, most: int) -> Word:
        return (self >= least) & (self <= most)

    def select(self, if_true: Operand, if_false: Operand) -> Word:
        code = self.code
        if self.literal is not None:
            return code.word(if_true if self.literal else if_false)
        return code.compute(f"select i1 {code.bit(self)}, i64 {if_true}, i64 {if_false}")

    def __getitem__(self, index: int) -> Word:
        """A word of the memory at this address."""
        return self.code.load(self + 8 * index if index else self)

    def __setitem__(self, index: int, word: Operand) -> None:
        self.code.store(self + 8 * index if index else self, word)

    def load(self, count: int) -> tuple[Word, ...]:
        return tuple(self[index] for index in range(count))

    def store(self, words: Sequence[Operand]) -> None:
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
        return f"{self.word} = phi i64 " + ", ".join(f"[{word}, %{block.label}]" for word, block in self.incoming)


@dataclass
class BasicBlock:
    label: str
    lines: list[str | Phi] = field(default_factory=list)
    end: str = "unreachable"


class StackSlot:
    """A word that can be set from anywhere in the function."""

    def __init__(self, code: Code) -> None:
        self._code, self._pointer = code, code.emit("alloca i64", code.entry)
        code.entry.lines.append(f"store i64 0, i64* {self._pointer}")

    def get(self) -> Word:
        return self._code.compute(f"load i64, i64* {self._pointer}")

    def set(self, word: Operand) -> None:
        self._code.write(f"store i64 {word}, i64* {self._pointer}")


class Code:
    """The function `run`, which takes these words and returns one. Instructions go to the end of `block`."""

    def __init__(self, *arguments: str) -> None:
        self.arguments = [Word(self, f"%{name}") for name in arguments]
        self.size = 0
        self._blocks: list[BasicBlock] = []
        self._declarations: dict[str, None] = {}
        self.entry = self.block = self.new_block()

    def __str__(self) -> str:
        arguments = ", ".join(f"i64 {argument}" for argument in self.arguments)
        lines = [*self._declarations, f"define i64 @run({arguments}) nounwind {{"]
        for block in self._blocks:
            lines += [f"{block.label}:", *map(str, block.lines), block.end]
        return "\n".join([*lines, "}", '!0 = !{!"branch_weights", i32 2000, i32 1}'])

    def word(self, operand: Operand) -> Word:
        return operand if isinstance(operand, Word) else Word(self, str(int(operand)), int(operand))

    def write(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def emit(self, instruction: str, block: BasicBlock | None = None) -> str:
        """Write an instruction, and give the register of its result."""
        self.size += 1
        (block or self.block).lines.append(f"%r{self.size} = {instruction}")
        return f"%r{self.size}"

    def compute(self, instruction: str) -> Word:
        return Word(self, self.emit(instruction))

    def bit(self, word: Word) -> str:
        return self.emit(f"icmp ne i64 {word}, 0")

    def widened(self, bit: str) -> Word:
        return self.compute(f"zext i1 {bit} to i64")

    # Control

    def new_block(self) -> BasicBlock:
        self._blocks.append(BasicBlock(f"b{len(self._blocks)}"))
        return self._blocks[-1]

    @contextmanager
    def inside(self, block: BasicBlock) -> Iterator[None]:
        """Add to another block for a while."""
        current, self.block = self.block, block
        try:
            yield
        finally:
            self.block = current

    def jump(self, target: BasicBlock) -> None:
        self.block.end = f"br label %{target.label}"

    def branch(self, condition: Word, if_true: BasicBlock, if_false: BasicBlock, *, likely: bool = False) -> None:
        weights = ", !prof !0" if likely else ""
        self.block.end = f"br i1 {self.bit(condition)}, label %{if_true.label}, label %{if_false.label}{weights}"

    def phi(self, block: BasicBlock) -> Phi:
        self.size += 1
        block.lines.insert(0, phi := Phi(Word(self, f"%r{self.size}")))
        return phi

    def call(self, name: str, result: str, *arguments: str, pure: bool = False) -> str:
        """Each argument is a type and an operand. The call of a `pure` function may be moved out of a loop."""
        types = ", ".join(argument.rpartition(" ")[0] for argument in arguments)
        attributes = "nounwind readnone speculatable willreturn" if pure else "nounwind"
        self._declarations[f"declare {result} @{name}({types}) {attributes}"] = None
        return self.emit(f"call {result} @{name}({', '.join(arguments)})")

    def call_at(self, address: Word, *arguments: Operand) -> Word:
        """Call a C function of pointers and integers. Of a narrower result, only the low bits mean anything."""
        function = self.emit(f"inttoptr i64 {address} to i64 ({', '.join(['i64'] * len(arguments))})*")
        return self.compute(f"call i64 {function}({', '.join(f'i64 {each}' for each in arguments)}) nounwind")

    # Memory

    def load(self, address: Word, kind: str = "i", size: int = 8) -> Word:
        """A number of one of numpy's kinds and sizes."""
        name = "float" if (kind, size) == ("f", 4) else f"i{8 * size}"
        pointer = self.emit(f"inttoptr i64 {address} to {name}*")
        loaded = self.emit(f"load {name}, {name}* {pointer}, align 1")
        if name == "float":
            return self.from_double(self.emit(f"fpext float {loaded} to double"))
        if size == 8:
            return Word(self, loaded)
        word = self.compute(f"{'sext' if kind == 'i' else 'zext'} {name} {loaded} to i64")
        return word.ne(0) if kind == "b" else word

    def store(self, address: Word, word: Operand, size: int = 8) -> None:
        name = f"i{8 * size}"
        narrowed = word if size == 8 else self.emit(f"trunc i64 {word} to {name}")
        self.write(f"store {name} {narrowed}, {name}* {self.emit(f'inttoptr i64 {address} to {name}*')}")

    def on_stack(self, words: Sequence[Word]) -> Word:
        """The address of a copy of these words."""
        address = self.room_on_stack(len(words))
        address.store(words)
        return address

    def room_on_stack(self, count: int) -> Word:
        """The address of so many words."""
        array = self.emit(f"alloca i64, i64 {count + 1}", self.entry)
        return self.compute(f"ptrtoint i64* {array} to i64")

    def copy(self, target: Word, source: Word, size: Word) -> None:
        pointers = [f"i8* {self.emit(f'inttoptr i64 {address} to i8*')}" for address in (target, source)]
        self.call("memcpy", "i8*", *pointers, f"i64 {size}")

    def same_bytes(self, first: Word, second: Word, size: Word) -> Word:
        pointers = [f"i8* {self.emit(f'inttoptr i64 {address} to i8*')}" for address in (first, second)]
        return self.widened(self.emit(f"icmp eq i32 {self.call('memcmp', 'i32', *pointers, f'i64 {size}')}, 0"))

    # Arithmetic

    def checked(self, name: str, left: Word, right: Word) -> tuple[Word, Word]:
        """The result of "add", "sub" or "mul", and whether it fits."""
        pair = self.call(f"llvm.s{name}.with.overflow.i64", "{i64, i1}", f"i64 {left}", f"i64 {right}")
        overflow = self.widened(self.emit(f"extractvalue {{i64, i1}} {pair}, 1"))
        return self.compute(f"extractvalue {{i64, i1}} {pair}, 0"), overflow.eq(0)

    def double(self, word: Word | float) -> str:
        return self.emit(f"bitcast i64 {word if isinstance(word, Word) else bits_of(word)} to double")

    def from_double(self, register: str) -> Word:
        return self.compute(f"bitcast double {register} to i64")

    def float_arithmetic(self, name: str, left: Word, right: Word | float) -> Word:
        return self.from_double(self.emit(f"{name} double {self.double(left)}, {self.double(right)}"))

    def float_compare(self, predicate: str, left: Word, right: Word | float) -> Word:
        return self.widened(self.emit(f"fcmp {predicate} double {self.double(left)}, {self.double(right)}"))

    def float_call(self, name: str, *arguments: Word) -> Word:
        return self.from_double(self.call(name, "double", *(f"double {self.double(word)}" for word in arguments)))

    def int_to_float(self, word: Word) -> Word:
        return self.from_double(self.emit(f"sitofp i64 {word} to double"))

    def unsigned_to_float(self, word: Word) -> Word:
        return self.from_double(self.emit(f"uitofp i64 {word} to double"))

    def float_to_int(self, word: Word) -> Word:
        return self.compute(f"fptosi double {self.double(word)} to i64")

    def to_single_precision(self, word: Word) -> Word:
        single = self.emit(f"fptrunc double {self.double(word)} to float")
        return self.from_double(self.emit(f"fpext float {single} to double"))
