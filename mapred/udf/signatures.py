"""Reading a mapper's or a reducer's annotations: the form of each argument, and its codec."""

import inspect
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, get_args, get_origin, get_type_hints

from mapred.batch.batch import Batch, Part
from mapred.batch.groups import Groups
from mapred.errors import UsageError
from mapred.types.annotations import codec_for, spelled, unaliased
from mapred.types.datatype import Codec
from mapred.types.keys import KeyCodec

Form = Literal["list", "batch", "iterator", "part", "groups"]
_STREAMS = (Iterator, Iterable, Generator)
_FORMS: dict[object, Form] = {list: "list", Batch: "batch", Iterator: "iterator", Iterable: "iterator", Part: "part"}


class Declared:
    """A user's function, with what its source says of it."""

    modules: ClassVar[set[str]] = set()
    """Those that have declared one."""

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any]) -> None:
        """`scope` holds the local names where it was defined, which its annotations may use."""
        self.function, self._scope = function, scope
        self.name: str = getattr(function, "__name__", repr(function))
        self.modules.add(getattr(function, "__module__", ""))
        self._inner = inspect.unwrap(function)
        code = getattr(self._inner, "__code__", None)
        self.place = f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else self.name
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self.positional = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
        self.keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]

    def refuse(self, complaint: str) -> UsageError:
        return UsageError(f"{self.place}: {self.name} {complaint}", function=self.name)

    def hint(self, name: str) -> Any:
        """The annotation of a parameter, or of "return"."""
        raw = self.signature.return_annotation if name == "return" else self.signature.parameters[name].annotation
        if raw is inspect.Signature.empty:
            raise self.refuse(f"needs an annotation on {'its result' if name == 'return' else name}")
        holder = SimpleNamespace(__annotations__={name: raw})
        try:
            hints = get_type_hints(holder, getattr(self._inner, "__globals__", {}), self._scope, include_extras=True)
        except NameError as error:
            raise NotYetDefined(
                self.refuse(f"has an annotation in which {error}").message, function=self.name
            ) from None
        return unaliased(hints[name])

    def codec(self, annotation: Any, *, key: bool = False) -> Codec:
        try:
            codec = codec_for(annotation)
            return KeyCodec(codec).codec if key else codec
        except UsageError as error:
            raise self.refuse(f"cannot be used: {error}") from None


class NotYetDefined(UsageError):
    """An annotation names something that may yet be defined further down the module."""


@dataclass(frozen=True)
class Result:
    codec: Codec
    many: bool
    """Whether the function gives an iterator of results."""
    batched: bool
    """Whether each result is a Batch."""


@dataclass(frozen=True)
class MapperTypes:
    annotation: Any
    """Of one record."""
    takes: Codec
    batched: bool
    gives: Result


@dataclass(frozen=True)
class ReducerTypes:
    key: Codec
    value: Codec
    form: Form
    gives: Result


def mapper_types(declared: Declared) -> MapperTypes:
    if len(declared.positional) != 1:
        raise declared.refuse("must take one record or one Batch; side inputs go after a *, as keywords")
    takes, batched = _unwrapped(declared.hint(declared.positional[0].name), (Batch,))
    return MapperTypes(takes, declared.codec(takes), batched, _result(declared))


def reducer_types(declared: Declared) -> ReducerTypes:
    hints = [declared.hint(parameter.name) for parameter in declared.positional[:2]]
    gives, count = _result(declared), len(declared.positional)
    if count == 1 and get_origin(hints[0]) is Groups:
        if gives.many or not gives.batched:
            raise declared.refuse("takes Groups, so it must return a Batch with one result for each key")
        key, value = get_args(hints[0])
        return ReducerTypes(declared.codec(key, key=True), declared.codec(value), "groups", gives)
    if count != 2:
        raise declared.refuse("must take a key and its values, or Groups[K, V]; side inputs go after a *, as keywords")
    if get_origin(hints[1]) not in _FORMS or not get_args(hints[1]):
        raise declared.refuse(
            f"takes {spelled(hints[1])}, but values come as list[V], Batch[V], Iterator[V] or Part[V]"
        )
    if gives.batched:
        raise declared.refuse("reduces one key, so it must return one result or an Iterator of them, not a Batch")
    value = declared.codec(get_args(hints[1])[0])
    return ReducerTypes(declared.codec(hints[0], key=True), value, _FORMS[get_origin(hints[1])], gives)


def _result(declared: Declared) -> Result:
    each, many = _unwrapped(declared.hint("return"), _STREAMS)
    if not many and inspect.isgeneratorfunction(declared.function):
        raise declared.refuse(f"yields, so its result must be annotated Iterator[...], not {spelled(each)}")
    each, batched = _unwrapped(each, (Batch,))
    return Result(declared.codec(each), many, batched)


def _unwrapped(annotation: Any, wrappers: tuple[object, ...]) -> tuple[Any, bool]:
    if get_origin(annotation) in wrappers and get_args(annotation):
        return unaliased(get_args(annotation)[0]), True
    return annotation, False
