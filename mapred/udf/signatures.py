"""Reading a mapper's or a reducer's annotations: the form of each argument, and its data type."""

import inspect
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple, get_args, get_origin, get_type_hints

from mapred.batch.batch import Batch, Part, datatype_of
from mapred.batch.groups import Groups
from mapred.errors import BadValue, UsageError
from mapred.types.annotations import datatype_for, spelled, unaliased
from mapred.types.datatype import DataType
from mapred.types.keys import KeyEncoder
from mapred.types.nested import OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import INT
from mapred.udf.generics import bindings, type_variables

Form = Literal["list", "batch", "iterator", "part", "groups"]
_CONVERT = "change its annotation, or convert them with map"
_STREAMS = (Iterator, Iterable, Generator)
_FORMS: dict[object, Form] = {list: "list", Batch: "batch", Iterator: "iterator", Iterable: "iterator", Part: "part"}


class Signature:
    """A user's function, with what its source says of it."""

    modules: ClassVar[set[str]] = set()
    """The names of the user's modules that have decorated a function. A checkpoint watches their files."""

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any]) -> None:
        """`scope` holds the local names where it was defined, which its annotations may use."""
        self.function, self._inner = function, inspect.unwrap(function)
        self.scope = scope
        self.name: str = getattr(function, "__name__", repr(function))
        self.module: str = getattr(function, "__module__", None) or ""
        self.is_mapreds = self.module.startswith("mapred.")
        code = getattr(self._inner, "__code__", None)
        self.place = f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else self.name
        self._prefix = f"{self.place}: " if code and not self.is_mapreds else ""
        self.python = inspect.signature(function)
        parameters = self.python.parameters.values()
        self.positional = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
        self.keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY]

    def error(self, complaint: str) -> UsageError:
        return UsageError(f"{self._prefix}{self.name} {complaint}", function=self.name)

    def hint(self, name: str) -> Any:
        """The annotation of a parameter, or of "return"."""
        raw = self.python.return_annotation if name == "return" else self.python.parameters[name].annotation
        if raw is inspect.Signature.empty:
            raise self.error(f"needs an annotation on {'its result' if name == 'return' else name}")
        holder = SimpleNamespace(__annotations__={name: raw})
        scope = {**self.scope, **{each.__name__: each for each in getattr(self._inner, "__type_params__", ())}}
        try:
            hints = get_type_hints(holder, getattr(self._inner, "__globals__", {}), scope, include_extras=True)
        except NameError as error:
            raise NotYetDefined(self.error(f"has an annotation in which {error}").message, function=self.name) from None
        return unaliased(hints[name])


class NotYetDefined(UsageError):
    """An annotation names something that may yet be defined further down the module."""


class Call(NamedTuple):
    """A use of a function, which settles the types that its annotations leave open."""

    datatype: DataType
    """The type of the records that it is given."""
    producer: str
    """How a message introduces that type, as in "words yields"."""
    function: Callable[..., Any]
    """The function with its side inputs bound."""


class Result(NamedTuple):
    datatype: DataType
    many: bool
    """Whether the function gives an iterator of results."""
    batched: bool
    """Whether each result is a Batch."""


class MapperTypes(NamedTuple):
    annotation: Any
    """The annotation of one record, as the user wrote it."""
    takes: DataType
    batched: bool
    gives: Result


class ReducerTypes(NamedTuple):
    key: DataType
    value: DataType
    form: Form
    gives: Result
    generic: bool = False
    """Whether these types depend on the call."""


def mapper_types(signature: Signature, call: Call | None = None) -> MapperTypes:
    """Raises UsageError if the function is no mapper, or cannot take the records of this call."""
    if len(signature.positional) != 1:
        raise signature.error("must take one record or one Batch; side inputs go after a *, as keywords")
    annotation, batched = _unwrapped(signature.hint(signature.positional[0].name), (Batch,))
    resolver = _Resolver(signature, call)
    takes = resolver.taken(annotation, call.datatype if call else None)
    gives = resolver.result((lambda: Batch(takes, takes.empty())) if batched else None)
    return MapperTypes(annotation, takes, batched, gives)


def reducer_types(signature: Signature, call: Call | None = None) -> ReducerTypes:
    """Raises UsageError if the function is no reducer, or cannot take the records of this call."""
    form, keys, values = _reducer_form(signature)
    if call and not (isinstance(call.datatype, StructType) and call.datatype.is_pair):
        raise signature.error(
            f"takes pairs, which are plain tuples: tuple[{_spelled(keys)}, {_spelled(values)}], "
            f"but {call.producer} {call.datatype.name}; make them with key_by or map"
        )
    resolver = _Resolver(signature, call)
    given_key, given_value = call.datatype.children if call else (None, None)
    key, value = resolver.taken(keys, given_key, "keys of "), resolver.taken(values, given_value, "values of ")
    try:
        KeyEncoder(key)
    except UsageError as error:
        raise signature.error(f"cannot be used: {error}") from None
    gives = resolver.result(
        (lambda: Groups(0, lambda: Batch(key, key.empty()), value, [])) if form == "groups" else None
    )
    if form == "groups" and (gives.many or not gives.batched):
        raise signature.error("takes Groups, so it must return a Batch with one result for each key")
    if form != "groups" and gives.batched:
        raise signature.error("reduces one key, so it must return one result or an Iterator of them, not a Batch")
    return ReducerTypes(key, value, form, gives, resolver.generic)


def _reducer_form(signature: Signature) -> tuple[Form, Any, Any]:
    """How a reducer takes its values, and the annotations of a key and of a value."""
    hints = [signature.hint(parameter.name) for parameter in signature.positional[:2]]
    if len(signature.positional) == 1 and get_origin(hints[0]) is Groups:
        key, value = get_args(hints[0])
        return "groups", key, value
    if len(signature.positional) != 2:
        raise signature.error("must take a key and its values, or Groups[K, V]; side inputs go after a *, as keywords")
    if get_origin(hints[1]) not in _FORMS or not get_args(hints[1]):
        raise signature.error(
            f"takes {spelled(hints[1])}, but values come as list[V], Batch[V], Iterator[V] or Part[V]"
        )
    return _FORMS[get_origin(hints[1])], hints[0], get_args(hints[1])[0]


class _Resolver:
    """Turns annotations into types. With no call, a type that is left open is int, so that the rest can be checked."""

    def __init__(self, signature: Signature, call: Call | None) -> None:
        self._signature, self._call = signature, call
        self._bound: dict[Any, DataType] = {}
        self.generic = False

    def taken(self, annotation: Any, given: DataType | None, part: str = "") -> DataType:
        """The type of an argument, whose TypeVars are bound to fit the type that it is given."""
        variables = list(type_variables(annotation))
        self.generic |= bool(variables)
        if given is None:
            self._bound |= dict.fromkeys(variables, INT)
            return self._datatype(annotation)
        self._bound = dict(bindings(annotation, given)) | self._bound
        for variable in variables:
            allowed = [self._datatype(each) for each in variable.__constraints__]
            if variable not in self._bound:
                raise self._mismatch(f"{part}{_spelled(annotation)}")
            if allowed and not any(_accepts(each, self._bound[variable]) for each in allowed):
                choices = " or ".join(each.name for each in allowed)
                raise self._mismatch(f"{part}{_spelled(annotation)}, with {variable.__name__} as {choices}")
        if not _accepts(taken := self._datatype(annotation), given):
            raise self._mismatch(f"{part}{taken.name}", taken.remedy_for(given, _CONVERT))
        return taken

    def result(self, no_rows: Callable[[], object] | None) -> Result:
        """`no_rows` makes an empty argument, if the function takes a whole column."""
        signature = self._signature
        each, many = _unwrapped(signature.hint("return"), _STREAMS)
        if not many and inspect.isgeneratorfunction(signature.function):
            raise signature.error(f"yields, so its result must be annotated Iterator[...], not {spelled(each)}")
        each, batched = _unwrapped(each, (Batch,))
        if each is Any and batched and not many and no_rows:
            self.generic = True
            return Result(self._inferred(no_rows()), many, batched)
        if unbound := [variable.__name__ for variable in type_variables(each) if variable not in self._bound]:
            raise signature.error(f"has {unbound[0]} in its result but not in what it takes, so nothing can bind it")
        return Result(self._datatype(each), many, batched)

    def _inferred(self, argument: object) -> DataType:
        if self._call is None:
            return INT
        try:
            return datatype_of(self._call.function(argument))
        except (TypeError, BadValue) as error:
            given = f"{self._call.producer} {self._call.datatype.name}"
            raise self._signature.error(f"cannot be used where {given}: {error}; convert them with map") from None

    def _datatype(self, annotation: Any) -> DataType:
        try:
            return datatype_for(annotation, self._bound)
        except UsageError as error:
            raise self._signature.error(f"cannot be used: {error}") from None

    def _mismatch(self, taken: str, remedy: str = f"; {_CONVERT}") -> UsageError:
        assert self._call is not None
        given = f"{self._call.producer} {self._call.datatype.name}"
        return self._signature.error(f"takes {taken}, but {given}{remedy}")


def _accepts(taken: DataType, given: DataType) -> bool:
    """Whether a function may be given another type than it declared: the same, or one that cannot be None."""
    if isinstance(taken, OptionalType) and not isinstance(given, OptionalType):
        return _accepts(taken.inner, given)
    if isinstance(taken, StructType) and isinstance(given, StructType) and taken.cls is given.cls:
        return len(taken.children) == len(given.children) and all(map(_accepts, taken.children, given.children))
    return given.compatible(taken)


def _spelled(annotation: Any) -> str:
    return spelled(annotation).replace("~", "")


def _unwrapped(annotation: Any, wrappers: tuple[object, ...]) -> tuple[Any, bool]:
    if get_origin(annotation) in wrappers and get_args(annotation):
        return unaliased(get_args(annotation)[0]), True
    return annotation, False
