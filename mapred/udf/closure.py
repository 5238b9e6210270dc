"""A user's function with all that it is given from outside."""

from collections.abc import Sequence
from typing import NamedTuple

from mapred.udf.bindings import Binding


class Closure(NamedTuple):
    """A function as one pass or step calls it."""

    name: str
    function: object
    """Any callable. Side inputs are the keywords of a `partial`."""
    borrowed: Sequence[object] = ()
    """The values among its side inputs that were given with `borrow`."""
    bindings: Sequence[Binding] = ()
    """The values that some variables have while it runs, in place of their usual ones."""
