"""Free-form JSON: `Any`, and a TypedDict with the keys that it does not declare."""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import Any

import numpy as np

from mapred.errors import BadValue, brief
from mapred.kernels.forms import Form, JsonForm, ObjectForm
from mapred.types.containers import MsgpackType, form_of
from mapred.types.datatype import DataType
from mapred.types.strings import TEXT

DEEPEST_JSON = 200
_FORM = JsonForm(DEEPEST_JSON)


class JsonType(MsgpackType):
    """`Any`: None, a bool, a number, a str, or a list of those or a dict of them with keys that are str."""

    comes_back_plain = True

    def __init__(self) -> None:
        super().__init__("Any")

    def form(self) -> Form:
        return _FORM

    def plain(self, value: Any) -> Any:
        if _FORM.holds(value):
            return value
        return _checked(value, depth=1)


JSON = JsonType()


def too_deep() -> BadValue:
    """Make the error for a JSON value that nests past `DEEPEST_JSON` levels."""
    return BadValue(f"a JSON value holds itself or nests deeper than the limit of {DEEPEST_JSON} levels; flatten it")


def _checked(value: Any, depth: int) -> Any:
    """Give a value in just the classes that JSON has. `depth` is the level that it has if it is a list or a dict."""
    if isinstance(value, list | Mapping) and depth > DEEPEST_JSON:
        raise too_deep()
    if isinstance(value, list):
        return [_checked(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {_key(key): _checked(item, depth + 1) for key, item in value.items()}

    if isinstance(value, np.bool_ | np.integer | np.floating) and not isinstance(value, np.timedelta64):
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Enum) or not isinstance(value, str | int | float):
        remedy = "convert it to a list, a str or a number, or declare its type in a TypedDict"
        raise BadValue(f"Any holds only JSON values, not {brief(value)} of type {type(value).__name__}; {remedy}")
    if isinstance(value, str):
        return TEXT.plain(value)
    return float(value) if isinstance(value, float) else int(value)


def _key(key: object) -> str:
    """Check a key of a JSON object, and give it as a plain str."""
    if not isinstance(key, str):
        raise BadValue(f"the keys of a JSON object are str, not {brief(key)}; convert them")
    return TEXT.plain(key)


class TypedDictType(MsgpackType):
    """A dict whose declared keys have types. Any others hold JSON values, and all keep their order."""

    def __init__(self, cls: type, declared: Mapping[str, DataType], required: Collection[str]) -> None:
        super().__init__(cls.__name__, *declared.values())
        self.cls = cls
        self.declared = declared
        self.required = required
        self.comes_back_plain = all(child.comes_back_plain for child in self.children)

    def _identity(self) -> object:
        return self.cls

    def form(self) -> Form:
        return ObjectForm({key: form_of(child) for key, child in self.declared.items()}, self.required, _FORM)

    def require_keys(self, value: Mapping[str, Any]) -> None:
        """Raise BadValue if a dict lacks one of the required keys."""
        for key in self.required:
            if key not in value:
                remedy = "if it may be missing, declare it as NotRequired"
                raise BadValue(f"{self.name} needs {key!r}, but the object has only {brief(list(value))}; {remedy}")

    def plain(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise self.type_error(value)
        self.require_keys(value)
        plain = {}
        for key, item in value.items():
            try:
                plain[_key(key)] = self.declared.get(key, JSON).plain(item)
            except BadValue as error:
                raise BadValue(f"in {key!r}, {error}") from None
        return plain

    def restore(self, plain: Any) -> Any:
        return {key: self.declared.get(key, JSON).restore(item) for key, item in plain.items()}


def is_free_form(datatype: DataType) -> bool:
    """Tell whether a type has a part that takes any JSON value."""
    return any(isinstance(part, JsonType | TypedDictType) for part in datatype.walk())
