from collections.abc import Callable, Iterable, Mapping
from typing import Any

class Form:
    """A test for values of exactly the class `cls`. The `inner` forms are a dict's keys and values or a tuple's fields.

    If `repeated`, the one inner form is that of all items. If `optional`, a value is None or of the inner form.
    """

    def __init__(
        self, cls: type | None, inner: Iterable[Form] = ..., repeated: bool = ..., optional: bool = ...
    ) -> None: ...
    def holds(self, value: object) -> bool:
        """Tell whether a value has this form."""

class JsonForm(Form):
    """The form of values of exactly the classes that `json.loads` gives, with lists and dicts up to `levels` deep."""

    def __init__(self, levels: int) -> None: ...

class ObjectForm(Form):
    """The form of dicts whose keys are str, among them the `required`.

    The value of a key that is not `declared` has the form `others`.
    """

    def __init__(self, declared: Mapping[str, Form], required: Iterable[str], others: Form) -> None: ...

class Packing:
    """A function that gives `pack(value)` if the value has the form and that is at most `longest` bytes.

    If not, it gives `otherwise(value)`.
    """

    def __init__(
        self, form: Form, pack: Callable[[Any], bytes], otherwise: Callable[[Any], bytes], longest: int
    ) -> None: ...
    def __call__(self, value: Any) -> bytes: ...
