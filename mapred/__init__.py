"""MapReduce for Python on MPI that stays fast when the data is skewed."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Batch",
    "Context",
    "Counter",
    "Dataset",
    "Groups",
    "JobError",
    "Part",
    "Shape",
    "job",
    "mapper",
    "pairs",
    "reducer",
]

if TYPE_CHECKING:
    from mapred.api.context import Context
    from mapred.api.dataset import Dataset
    from mapred.api.decorators import job, mapper, reducer
    from mapred.columns.batch import Batch, Part, pairs
    from mapred.columns.groups import Groups
    from mapred.engine.counters import Counter
    from mapred.errors import JobError
    from mapred.schema.arrays import Shape
else:
    # Names load on first use, so that the command line can limit BLAS threads before numpy starts them.
    _HOMES = {
        "Batch": "columns.batch",
        "Context": "api.context",
        "Counter": "engine.counters",
        "Dataset": "api.dataset",
        "Groups": "columns.groups",
        "JobError": "errors",
        "Part": "columns.batch",
        "Shape": "schema.arrays",
        "job": "api.decorators",
        "mapper": "api.decorators",
        "pairs": "columns.batch",
        "reducer": "api.decorators",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'mapred' has no attribute {name!r}")
        return getattr(import_module(f"mapred.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
