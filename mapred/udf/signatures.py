"""Reading a mapper's or a reducer's annotations: the form of each argument, and its data type."""

import inspect
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, get_args, get_origin, get_type_hints

from mapred.batch.batch import Batch, Part
from mapred.batch.groups import Groups
from mapred.errors import UsageError
from mapred.types.annotations import datatype_for, spelled, unaliased
from mapred.types.datatype import DataType
from mapred.types.keys import KeyEncoder

Form = Literal["list", "batch", "iterator", "part", "groups"]
_STREAMS = (Iterator, Iterable, Generator)
_FORMS: dict[object, Form] = {list: "list", Batch: "batch", Iterator: "iterator", Iterable: "iterator", Part: "part"}


class Signature:
    """A user's function, with what its source says of it."""

    modules: ClassVar[set[str]] = set()
    """The names of all modules that have decorated a function. A checkpoint watches their files."""

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any]) -> None:
        """`scope` holds the local names where it was defined, which its annotations may use."""
        self.function, self._scope = function, scope
        self.name: str = getattr(function, "__name__", repr(function))
        self.modules.add(getattr(function, "__module__", ""))
        self._inner = inspect.unwrap(function)
        code = getattr(self._inner, "__code__", None)
        self.place = f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else self.name
        self.python = inspect.signature(function)
        parameters = self.python.parameters.values()
        self.positional = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
        self.keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]

    def error(self, complaint: str) -> UsageError:
        return UsageError(f"{self.place}: {self.name} {complaint}", function=self.name)

    def hint(self, name: str) -> Any:
        """The annotation of a parameter, or of "return"."""
        raw = self.python.return_annotation if name == "return" else self.python.parameters[name].annotation
        if raw is inspect.Signature.empty:
            raise self.error(f"needs an annotation on {'its result' if name == 'return' else name}")
        holder = SimpleNamespace(__annotations__={name: raw})
        try:
            hints = get_type_hints(holder, getattr(self._inner, "__globals__", {}), self._scope, include_extras=True)
        except NameError as error:
            raise NotYetDefined(self.error(f"has an annotation in which {error}").message, function=self.name) from None
        return unaliased(hints[name])

    def datatype(self, annotation: Any, *, key: bool = False) -> DataType:
        try:
            datatype = datatype_for(annotation)
            return KeyEncoder(datatype).datatype if key else datatype
        except UsageError as error:
            raise self.error(f"cannot be used: {error}") from None


class NotYetDefined(UsageError):
    """An annotation names something that may yet be defined further down the module."""


@dataclass(frozen=True)
class Result:
    datatype: DataType
    many: bool
    """Whether the function gives an iterator of results."""
    batched: bool
    """Whether each result is a Batch."""


@dataclass(frozen=True)
class MapperTypes:
    annotation: Any
    """The annotation of one record, as the user wrote it."""
    takes: DataType
    batched: bool
    gives: Result


@dataclass(frozen=True)
class ReducerTypes:
    key: DataType
    value: DataType
    form: Form
    gives: Result


def mapper_types(signature: Signature) -> MapperTypes:
    if len(signature.positional) != 1:
        raise signature.error("must take one record or one Batch; side inputs go after a *, as keywords")
    takes, batched = _unwrapped(signature.hint(signature.positional[0].name), (Batch,))
    return MapperTypes(takes, signature.datatype(takes), batched, _result(signature))


def reducer_types(signature: Signature) -> ReducerTypes:
    hints = [signature.hint(parameter.name) for parameter in signature.positional[:2]]
    gives, count = _result(signature), len(signature.positional)
    if count == 1 and get_origin(hints[0]) is Groups:
        if gives.many or not gives.batched:
            raise signature.error("takes Groups, so it must return a Batch with one result for each key")
        key, value = get_args(hints[0])
        return ReducerTypes(signature.datatype(key, key=True), signature.datatype(value), "groups", gives)
    if count != 2:
        raise signature.error("must take a key and its values, or Groups[K, V]; side inputs go after a *, as keywords")
    if get_origin(hints[1]) not in _FORMS or not get_args(hints[1]):
        raise signature.error(
            f"takes {spelled(hints[1])}, but values come as list[V], Batch[V], Iterator[V] or Part[V]"
        )
    if gives.batched:
        raise signature.error("reduces one key, so it must return one result or an Iterator of them, not a Batch")
    value = signature.datatype(get_args(hints[1])[0])
    return ReducerTypes(signature.datatype(hints[0], key=True), value, _FORMS[get_origin(hints[1])], gives)


def _result(signature: Signature) -> Result:
    each, many = _unwrapped(signature.hint("return"), _STREAMS)
    if not many and inspect.isgeneratorfunction(signature.function):
        raise signature.error(f"yields, so its result must be annotated Iterator[...], not {spelled(each)}")
    each, batched = _unwrapped(each, (Batch,))
    return Result(signature.datatype(each), many, batched)


def _unwrapped(annotation: Any, wrappers: tuple[object, ...]) -> tuple[Any, bool]:
    if get_origin(annotation) in wrappers and get_args(annotation):
        return unaliased(get_args(annotation)[0]), True
    return annotation, False
