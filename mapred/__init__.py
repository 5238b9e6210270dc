"""MapReduce for Python on MPI that stays fast when the data is skewed.

Declare typed functions with `@mapper` and `@reducer`, chain them on the `Dataset`s of a `Context`, and run the module
with `mpiexec python -m mapred run app.py`. The names below are all that is public; docs/architecture.md has the rest.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing typing would delay `__main__`, which starts Python again.

__all__ = [
    "Alias",
    "Batch",
    "Context",
    "Counter",
    "Dataset",
    "Digits",
    "Groups",
    "JobError",
    "Part",
    "Shape",
    "UsageError",
    "Zone",
    "borrow",
    "job",
    "mapper",
    "pairs",
    "reducer",
    "reducers",
]

if TYPE_CHECKING:
    from mapred.api.context import Context
    from mapred.api.dataset import Dataset
    from mapred.api.decorators import job, mapper, reducer
    from mapred.batch.batch import Batch, Part, pairs
    from mapred.batch.groups import Groups
    from mapred.errors import JobError, UsageError
    from mapred.metrics.counters import Counter
    from mapred.types.arrays import Shape
    from mapred.types.decimals import Digits
    from mapred.types.records import Alias
    from mapred.types.temporal import Zone
    from mapred.udf.side_inputs import borrow
else:
    # Names load on first use, so that the command line can limit BLAS threads before numpy starts them.
    _HOMES = {
        "Alias": "types.records",
        "Digits": "types.decimals",
        "Zone": "types.temporal",
        "Batch": "batch.batch",
        "Context": "api.context",
        "Counter": "metrics.counters",
        "Dataset": "api.dataset",
        "Groups": "batch.groups",
        "JobError": "errors",
        "Part": "batch.batch",
        "Shape": "types.arrays",
        "UsageError": "errors",
        "borrow": "udf.side_inputs",
        "job": "api.decorators",
        "mapper": "api.decorators",
        "pairs": "batch.batch",
        "reducer": "api.decorators",
    }

    def __getattr__(name: str) -> object:
        if name == "reducers":
            return import_module("mapred.reducers")
        if name not in _HOMES:
            raise AttributeError(f"module 'mapred' has no attribute {name!r}")
        return getattr(import_module(f"mapred.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
