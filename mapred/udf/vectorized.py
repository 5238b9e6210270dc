"""How finely the input of a function that takes batches is cut.

A batch's bounds may show in a result, so they must not depend on timing. They follow from the code and the sizes alone.
"""

import dis
from functools import lru_cache
from types import CodeType

from mapred.udf.code_names import names_in
from mapred.udf.variables import outside_uses_of

_WHOLE_COLUMN_PACKAGES = {"builtins", "datetime", "decimal", "functools", "mapred", "math", "numpy", "typing"}
_HIDDEN_LOOPS = {"map", "filter", "sorted", "vectorize", "frompyfunc", "apply_along_axis", "linalg"}
_BATCHES_PER_RANK = 8
_MOST_BATCHES = 128


def batches_for(ranks: int) -> int:
    """Give the least number of batches for a rank's share, in case all the costly records are there."""
    return min(_BATCHES_PER_RANK * ranks, _MOST_BATCHES)


def is_vectorized(function: object) -> bool:
    """Tell whether a function has no loop and calls only numpy. It then takes little time for a whole chunk."""
    outside = outside_uses_of([function])
    return outside.packages <= _WHOLE_COLUMN_PACKAGES and not any(map(_may_loop, outside.codes))


def bounds_of(rows: int, batches: int) -> list[int]:
    """Cut some rows into up to so many equal batches. Give where each starts, and where the last one stops."""
    count = min(rows, batches)
    if count <= 1:
        return [0, rows]
    return [rows * batch // count for batch in range(count + 1)]


@lru_cache(maxsize=1024)
def _may_loop(code: CodeType) -> bool:
    """Tell whether some code, or a function that it defines, has a loop, an import, or a call that hides a loop."""
    names = names_in(code)
    if names.imports or not _HIDDEN_LOOPS.isdisjoint(names.loaded_globals | names.attributes):
        return True
    if any("BACKWARD" in step.opname for step in dis.get_instructions(code)):
        return True
    return any(_may_loop(inner) for inner in code.co_consts if isinstance(inner, CodeType))
