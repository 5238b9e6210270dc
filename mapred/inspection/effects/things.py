"""The abstract values: an expression stands for a set of things, of which it may be any.

A record, a number and all else that cannot lead outside the call is no thing at all, and so is the empty set.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

Things: TypeAlias = frozenset["Thing"]

NOTHING: Things = frozenset()
ANY = object()
"""A key or a name that the source does not show."""
UNKNOWN = object()
"""The value of an outside object that may not exist yet, such as an item of an empty dict."""
CACHE = object()
"""The value of a cache, whether it is filled or not."""


class ReachedBy(NamedTuple):
    """The variable by which an outside object was reached."""

    name: str
    root: int
    """The id of the variable's value."""
    is_borrowed: bool = False


class Outside:
    """An object that outlives the call."""

    def __init__(self, value: Any, origin: ReachedBy) -> None:
        self.value = value
        self.origin = origin


class Made:
    """The objects that one expression makes during the call. They may hold outside ones."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.parts: dict[object, Things] = {}
        """What the objects hold, by attribute, key or position."""


class Library(NamedTuple):
    """A function that is not the user's, or such a method of an `owner`."""

    name: str
    owner: Outside | Made | None = None
    module: str = ""


class Arguments(NamedTuple):
    """The arguments of a call."""

    positional: tuple[Things, ...] = ()
    keywords: Mapping[str, Things] = {}
    rest: Things = NOTHING
    """What any other parameter may get, as from `*args` or `**kwargs`."""
    literals: tuple[object, ...] = (ANY, ANY)
    """The first two arguments, where the source spells them out."""

    def at(self, position: int) -> Things:
        """What the argument at this position may stand for."""
        if position < len(self.positional):
            return self.positional[position]
        return self.rest

    def every(self) -> Things:
        """What any of the arguments may stand for."""
        return union([*self.positional, *self.keywords.values(), self.rest])


class Bound(NamedTuple):
    """A function with some arguments in place: a method of the user's, or a `partial`."""

    function: Things
    positional: tuple[Things, ...]
    keywords: tuple[tuple[str, Things], ...] = ()


class Inner(NamedTuple):
    """A function that the call defines."""

    run: Callable[[Arguments], Things]


Thing: TypeAlias = Outside | Made | Library | Bound | Inner


def only(thing: Thing) -> Things:
    return frozenset([thing])


def union(several: Iterable[Things]) -> Things:
    return NOTHING.union(*several)


def class_of(thing: Thing | None) -> type:
    """The class of an object, as far as it is known."""
    if isinstance(thing, Outside):
        return type(thing.value)
    if isinstance(thing, Made):
        return thing.cls
    return object
