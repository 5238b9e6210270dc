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
from mapred.udf.generics import type_bindings, type_variables

Form = Literal["list", "batch", "iterator", "part", "groups"]
"""How a reducer takes its values."""
_CONVERT = "change its annotation, or convert them with map"
_STREAMS = (Iterator, Iterable, Generator)
_FORMS: dict[object, Form] = {list: "list", Batch: "batch", Iterator: "iterator", Iterable: "iterator", Part: "part"}


class Signature:
    """A user's function, with what its source says of it."""

    modules: ClassVar[set[str]] = set()
    """The names of the user's modules that have decorated a function. A checkpoint watches their files."""

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any]) -> None:
        """`scope` holds the local names where it was defined, which its annotations may use."""
        self.function = function
        self._inner = inspect.unwrap(function)
        self.scope = scope
        self.name: str = getattr(function, "__name__", repr(function))
        self.module: str = getattr(function, "__module__", None) or ""
        self.is_mapreds = self.module.startswith("mapred.")
        code = getattr(self._inner, "__code__", None)
        if code:
            self.place = f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
        else:
            self.place = self.name
        self._prefix = f"{self.place}: " if code and not self.is_mapreds else ""

        self.python = inspect.signature(function)
        parameters = self.python.parameters.values()
        self.positional = [each for each in parameters if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)]
        self.keywords = [each for each in parameters if each.kind is each.KEYWORD_ONLY]

    def error(self, complaint: str) -> UsageError:
        """Make the error for a complaint about this function, which follows its place and its name."""
        return UsageError(f"{self._prefix}{self.name} {complaint}", function=self.name)

    def hint(self, name: str) -> Any:
        """Evaluate the annotation of a parameter, or of "return". Raises UsageError if there is none."""
        if name == "return":
            raw = self.python.return_annotation
            subject = "its result"
        else:
            raw = self.python.parameters[name].annotation
            subject = name
        if raw is inspect.Signature.empty:
            raise self.error(f"needs an annotation on {subject}")

        holder = SimpleNamespace(__annotations__={name: raw})  # `get_type_hints` then evaluates only this one.
        type_parameters = {each.__name__: each for each in getattr(self._inner, "__type_params__", ())}
        scope = {**self.scope, **type_parameters}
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
    """What a function gives, according to its return annotation."""

    datatype: DataType
    many: bool
    """Whether the function gives an iterator of results."""
    batched: bool
    """Whether each result is a Batch."""


class MapperTypes(NamedTuple):
    """What a mapper takes and gives."""

    annotation: Any
    """The annotation of one record, as the user wrote it."""
    takes: DataType
    """The type of one record."""
    batched: bool
    """Whether the mapper takes a Batch of records."""
    gives: Result


class ReducerTypes(NamedTuple):
    """What a reducer takes and gives."""

    key: DataType
    value: DataType
    form: Form
    gives: Result
    generic: bool = False
    """Whether these types depend on the call."""


def mapper_types(signature: Signature, call: Call | None = None) -> MapperTypes:
    """Read a mapper's types. Raises UsageError if the function is no mapper, or cannot take this call's records."""
    if len(signature.positional) != 1:
        raise signature.error("must take one record or one Batch; side inputs go after a *, as keywords")
    annotation, batched = _unwrapped(signature.hint(signature.positional[0].name), (Batch,))
    resolver = _Resolver(signature, call)
    given = call.datatype if call else None
    takes = resolver.taken(annotation, given)

    def empty_batch() -> Batch[Any]:
        return Batch(takes, takes.empty())

    gives = resolver.result(empty_batch if batched else None)
    return MapperTypes(annotation, takes, batched, gives)


def reducer_types(signature: Signature, call: Call | None = None) -> ReducerTypes:
    """Read a reducer's types. Raises UsageError if the function is no reducer, or cannot take this call's records."""
    form, keys, values = _reducer_form(signature)
    if call and not (isinstance(call.datatype, StructType) and call.datatype.is_pair):
        raise signature.error(
            f"takes pairs, which are plain tuples: tuple[{_spelled(keys)}, {_spelled(values)}], "
            f"but {call.producer} {call.datatype.name}; make them with key_by or map"
        )
    resolver = _Resolver(signature, call)
    given_key = given_value = None
    if call:
        given_key, given_value = call.datatype.children
    key = resolver.taken(keys, given_key, part="keys of ")
    value = resolver.taken(values, given_value, part="values of ")
    try:
        KeyEncoder(key)  # It refuses a type that cannot be a key.
    except UsageError as error:
        raise signature.error(f"cannot be used: {error}") from None

    def empty_groups() -> Groups[Any, Any]:
        return Groups(0, lambda: Batch(key, key.empty()), value, [])

    gives = resolver.result(empty_groups if form == "groups" else None)
    if form == "groups" and (gives.many or not gives.batched):
        raise signature.error("takes Groups, so it must return a Batch with one result for each key")
    if form != "groups" and gives.batched:
        raise signature.error("reduces one key, so it must return one result or an Iterator of them, not a Batch")
    return ReducerTypes(key, value, form, gives, resolver.generic)


def _reducer_form(signature: Signature) -> tuple[Form, Any, Any]:
    """Find how a reducer takes its values, and the annotations of one key and of one value."""
    hints = [signature.hint(parameter.name) for parameter in signature.positional[:2]]
    if len(signature.positional) == 1 and get_origin(hints[0]) is Groups:
        key, value = get_args(hints[0])
        return "groups", key, value
    if len(signature.positional) != 2:
        raise signature.error("must take a key and its values, or Groups[K, V]; side inputs go after a *, as keywords")

    key, values = hints
    if get_origin(values) not in _FORMS or not get_args(values):
        raise signature.error(f"takes {spelled(values)}, but values come as list[V], Batch[V], Iterator[V] or Part[V]")
    return _FORMS[get_origin(values)], key, get_args(values)[0]


class _Resolver:
    """Turns annotations into types. With no call, a type that is left open is int, so that the rest can be checked."""

    def __init__(self, signature: Signature, call: Call | None) -> None:
        self._signature = signature
        self._call = call
        self._bound: dict[Any, DataType] = {}
        self.generic = False

    def taken(self, annotation: Any, given: DataType | None, part: str = "") -> DataType:
        """Give the type of an argument, with its TypeVars bound to fit the type that it is `given`.

        Raises UsageError if it cannot take that type. `part` says in the message which argument it is.
        """
        variables = list(type_variables(annotation))
        self.generic |= bool(variables)
        if given is None:
            self._bound |= dict.fromkeys(variables, INT)
            return self._datatype(annotation)

        self._bound = dict(type_bindings(annotation, given)) | self._bound
        for variable in variables:
            allowed = [self._datatype(each) for each in variable.__constraints__]
            if variable not in self._bound:
                raise self._mismatch(f"{part}{_spelled(annotation)}")
            if allowed and not any(_accepts(each, self._bound[variable]) for each in allowed):
                choices = " or ".join(each.name for each in allowed)
                raise self._mismatch(f"{part}{_spelled(annotation)}, with {variable.__name__} as {choices}")

        taken = self._datatype(annotation)
        if not _accepts(taken, given):
            raise self._mismatch(f"{part}{taken.name}", taken.remedy_for(given, _CONVERT))
        return taken

    def result(self, no_rows: Callable[[], object] | None) -> Result:
        """Read the return annotation. `no_rows` makes an empty argument, if the function takes a whole column."""
        signature = self._signature
        annotation, many = _unwrapped(signature.hint("return"), _STREAMS)
        if not many and inspect.isgeneratorfunction(signature.function):
            raise signature.error(f"yields, so its result must be annotated Iterator[...], not {spelled(annotation)}")

        annotation, batched = _unwrapped(annotation, (Batch,))
        if annotation is Any and batched and not many and no_rows:
            self.generic = True
            return Result(self._inferred(no_rows()), many, batched)

        unbound = [variable.__name__ for variable in type_variables(annotation) if variable not in self._bound]
        if unbound:
            raise signature.error(f"has {unbound[0]} in its result but not in what it takes, so nothing can bind it")
        return Result(self._datatype(annotation), many, batched)

    def _inferred(self, argument: object) -> DataType:
        """Find the type in a result that is annotated `Batch[Any]`, by calling the function with an empty argument."""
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
        """Make the error for a function that takes another type than the call gives it."""
        assert self._call is not None
        given = f"{self._call.producer} {self._call.datatype.name}"
        return self._signature.error(f"takes {taken}, but {given}{remedy}")


def _accepts(taken: DataType, given: DataType) -> bool:
    """Tell whether a function that declares `taken` may be given a type: the same, or one that cannot be None."""
    if isinstance(taken, OptionalType) and not isinstance(given, OptionalType):
        return _accepts(taken.inner, given)
    if isinstance(taken, StructType) and isinstance(given, StructType) and taken.cls is given.cls:
        return len(taken.children) == len(given.children) and all(map(_accepts, taken.children, given.children))
    return given.compatible(taken)


def _spelled(annotation: Any) -> str:
    """Spell an annotation for a message, without the tilde that Python puts before a TypeVar."""
    return spelled(annotation).replace("~", "")


def _unwrapped(annotation: Any, wrappers: tuple[object, ...]) -> tuple[Any, bool]:
    """Give T and True for an annotation like `Wrapper[T]`, and else the annotation itself and False."""
    if get_origin(annotation) in wrappers and get_args(annotation):
        return unaliased(get_args(annotation)[0]), True
    return annotation, False
