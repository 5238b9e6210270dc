from decimal import Decimal
from typing import Any

def tuples(cls: type, fields: list[list[Any]]) -> list[Any]:
    """Make a tuple of this class for each row of the fields, as `tuple.__new__` would."""

def objects(cls: type, names: tuple[str, ...], fields: list[list[Any]]) -> list[Any]:
    """Make an object of this class for each row of the fields, without calling its `__init__` or `__setattr__`."""

def decimals(data: bytes, unit: Decimal) -> list[Decimal]:
    """Multiply each 128-bit integer of the data by `unit`, under the current decimal context."""
