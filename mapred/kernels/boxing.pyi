from collections.abc import Callable, Iterable, Sequence
from typing import Any

class Heap:
    """Memory for the values that come from outside a function. What their words point to lives as long as the heap."""

class Boxing:
    """Turns the words of one type into a Python object, and back."""

    @property
    def width(self) -> int:
        """The number of words in a value."""
    def words(self, value: object, heap: Heap) -> list[int]:
        """Unbox a value. Raises TypeError if it has another type, and OverflowError if a number does not fit."""

class ScalarBoxing(Boxing):
    """The boxing of a number, a text or a date. `letter` is the letter of its `Scalar` type."""

    def __init__(self, cls: type, letter: str, width: int) -> None: ...

class ObjectBoxing(Boxing):
    """The boxing of any object. Its word is its address, and it lives until the record has ended."""

class CustomBoxing(Boxing):
    """The boxing of a type that Python functions convert."""

    def __init__(
        self,
        width: int,
        accepts: Callable[[Any], bool],
        to_words: Callable[[Any], Sequence[int]],
        from_words: Callable[..., object] | None,
    ) -> None: ...

class RecordBoxing(Boxing):
    """The boxing of a tuple, or of a dataclass whose fields have these `names`."""

    def __init__(self, cls: type, fields: Iterable[Boxing], names: Iterable[str] = ()) -> None: ...

class ListBoxing(Boxing):
    """The boxing of a list, or of a tuple of any length."""

    def __init__(self, cls: type, item: Boxing) -> None: ...

class TableBoxing(Boxing):
    """The boxing of a set or a dict, whose keys have this `layout`. Any kind of dict is boxed as a plain one."""

    def __init__(self, cls: type, key: Boxing, value: Boxing, layout: bytes, factory: object) -> None: ...

class UnionBoxing(Boxing):
    """The boxing of a union. An object is unboxed as the first alternative that holds it.

    `order` has the positions of the alternatives, in the order in which they are tried.
    """

    def __init__(self, alternatives: Iterable[Boxing], order: Iterable[int]) -> None: ...

class PythonCall:
    """A Python function that compiled code calls, by giving this object's address to the routine `call_python`.

    The last arguments are passed as `keywords`. The routine gives 0 for a result, and n + 1 for an exception of the
    classes `caught[n]`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: RecordBoxing,
        keywords: Iterable[str],
        result: Boxing,
        caught: Iterable[tuple[type, ...]],
    ) -> None: ...

def addresses() -> dict[str, int]:
    """Give the address of each routine that compiled code may call, by its name."""
