"""The names that a function's bytecode uses."""

import dis
from collections import defaultdict
from functools import lru_cache
from types import CodeType
from typing import NamedTuple


class CodeNames(NamedTuple):
    """The names in some code, and in the functions that it defines."""

    loaded_globals: frozenset[str]
    stored_globals: frozenset[str]
    stored_cells: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]
    """The modules that it imports. The name in a relative import starts with its dots."""


_KINDS = {
    "LOAD_GLOBAL": "loaded_globals",
    "LOAD_NAME": "loaded_globals",
    "STORE_GLOBAL": "stored_globals",
    "DELETE_GLOBAL": "stored_globals",
    "STORE_DEREF": "stored_cells",
    "DELETE_DEREF": "stored_cells",
}


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> CodeNames:
    """Collect the names that some bytecode uses, with those of the functions that it defines."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname in _KINDS:
            found[_KINDS[step.opname]].add(step.argval)
        elif step.opname == "IMPORT_NAME":
            level = steps[position - 2].argval  # An import first loads its level, and then the names that it wants.
            found["imports"].add("." * level + step.argval)
        elif step.opcode in dis.hasname:
            found["attributes"].add(step.argval)

    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for kind, names in names_in(inner)._asdict().items():
                found[kind] |= names
    return CodeNames(*(frozenset(found[kind]) for kind in CodeNames._fields))


class Writes(NamedTuple):
    """Whether some code, or a function that it defines, has a way to write into an object."""

    items: bool
    """The code assigns or deletes an item, has an operator like `+=`, or names a keyword like `out`."""
    attributes: bool
    """The code assigns or deletes an attribute."""


@lru_cache(maxsize=1024)
def writes_in(code: CodeType) -> Writes:
    """Find the ways in which some bytecode, or a function that it defines, may write into an object."""
    steps = list(dis.get_instructions(code))
    operations = {step.opname for step in steps}
    # The names of a call's keywords are a constant tuple.
    keywords = {name for constant in code.co_consts if isinstance(constant, tuple) for name in constant}
    inner = [writes_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]

    stores_items = not operations.isdisjoint(["STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"])
    works_in_place = any(step.opname == "BINARY_OP" and step.argrepr.endswith("=") for step in steps)
    names_an_output = not keywords.isdisjoint(["out", "output", "inplace"])
    stores_attributes = not operations.isdisjoint(["STORE_ATTR", "DELETE_ATTR"])
    return Writes(
        items=stores_items or works_in_place or names_an_output or any(each.items for each in inner),
        attributes=stores_attributes or any(each.attributes for each in inner),
    )
