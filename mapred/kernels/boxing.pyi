from collections.abc import Callable, Iterable, Sequence
from typing import Any

class Heap:
    """Memory for the values from outside. What their words point to lives as long as this does."""

class Boxing:
    """Turns the words of one type into a Python object, and back."""

    @property
    def width(self) -> int: ...
    def words(self, value: object, heap: Heap) -> list[int]:
        """Unbox a value. Raises TypeError if it has another type, and OverflowError if a number does not fit."""

class ScalarBoxing(Boxing):
    """For a number, text or a date. `letter` is that of its `Scalar`."""

    def __init__(self, cls: type, letter: str, width: int) -> None: ...

class ObjectBoxing(Boxing):
    """For any object. Its word is its address, and it lives until the record has ended."""

class CustomBoxing(Boxing):
    """For a type that Python functions convert."""

    def __init__(
        self,
        width: int,
        accepts: Callable[[Any], bool],
        to_words: Callable[[Any], Sequence[int]],
        from_words: Callable[..., object] | None,
    ) -> None: ...

class RecordBoxing(Boxing):
    """For a tuple, or for a dataclass whose fields have these `names`."""

    def __init__(self, cls: type, fields: Iterable[Boxing], names: Iterable[str] = ()) -> None: ...

class ListBoxing(Boxing):
    def __init__(self, cls: type, item: Boxing) -> None: ...

class TableBoxing(Boxing):
    """For a set or a dict, whose keys have this `layout`. Any kind of dict is boxed as a plain one."""

    def __init__(self, cls: type, key: Boxing, value: Boxing, layout: bytes, factory: object) -> None: ...

class UnionBoxing(Boxing):
    """An object is unboxed as the first alternative that holds it. `order` has their positions, as they are tried."""

    def __init__(self, alternatives: Iterable[Boxing], order: Iterable[int]) -> None: ...

class PythonCall:
    """What the routine `call_python` is given the address of. The last arguments are passed as `keywords`.

    The routine gives 0 for a result, and n + 1 for an exception of the classes `caught[n]`.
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
    """Where each routine is."""
