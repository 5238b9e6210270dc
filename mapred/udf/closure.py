"""A user's function with all that it is given from outside."""

from collections.abc import Sequence
from dataclasses import dataclass

from mapred.udf.bindings import Binding


@dataclass(eq=False)
class Closure:
    """A function as one pass or step calls it."""

    name: str
    function: object
    """Any callable. Side inputs are the keywords of a `partial`."""
    borrowed: Sequence[object] = ()
    """The values among its side inputs that were given with `borrow`."""
    bindings: Sequence[Binding] = ()
    """The values that some variables have while it runs, in place of their usual ones."""
    copies: Sequence[Binding] = ()
    """The copies of its side inputs that it is given in this pass, and may change."""


def bind_alike(closures: Sequence[Closure]) -> None:
    """Where one function of a pass has its own value for a variable, note the usual value for all the others.

    What the others read is then known even while that one runs.
    """
    usual = {
        variable.key: Binding(variable, variable.get()) for closure in closures for variable, _ in closure.bindings
    }
    if not usual:
        return
    for closure in closures:
        own = {variable.key for variable, _ in closure.bindings}
        others = [binding for key, binding in usual.items() if key not in own]
        closure.bindings = [*closure.bindings, *others]
