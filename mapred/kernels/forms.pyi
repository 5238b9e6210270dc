from collections.abc import Callable, Iterable, Mapping
from typing import Any

class Form:
    """Values of exactly the class `cls`, whose `inner` forms are a dict's keys and values or a tuple's fields.

    If `repeated`, the one inner form is that of all items. If `optional`, a value is None or of the inner form.
    """

    def __init__(
        self, cls: type | None, inner: Iterable[Form] = ..., repeated: bool = ..., optional: bool = ...
    ) -> None: ...
    def holds(self, value: object) -> bool: ...

class JsonForm(Form):
    """Values of exactly the classes that `json.loads` gives, with up to so many levels of lists and dicts."""

    def __init__(self, levels: int) -> None: ...

class ObjectForm(Form):
    """Dicts with keys that are str, among them the `required`. A key that is not `declared` has the form `others`."""

    def __init__(self, declared: Mapping[str, Form], required: Iterable[str], others: Form) -> None: ...

class Packing:
    """`pack(value)` if the value has the form and that gives at most `longest` bytes. If not, `otherwise(value)`."""

    def __init__(
        self, form: Form, pack: Callable[[Any], bytes], otherwise: Callable[[Any], bytes], longest: int
    ) -> None: ...
    def __call__(self, value: Any) -> bytes: ...
