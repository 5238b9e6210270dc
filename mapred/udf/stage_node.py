"""What the engine can see of a lazy method, and of what takes the results of a pass."""

from typing import Any, Literal, NamedTuple

from mapred.compiler.tiers import Tiers
from mapred.types.datatype import DataType
from mapred.udf.closure import Closure
from mapred.udf.signatures import MapperTypes, ReducerTypes


class StageNode(NamedTuple):
    """A lazy method in one pass."""

    method: Literal["map", "filter", "key_by", "keys", "values"]
    given: DataType
    """The type of the records that come to it."""
    datatype: DataType
    """The type of its results."""
    closure: Closure | None = None
    types: MapperTypes | None = None
    tiers: Tiers | None = None
    """`closure`, `types` and `tiers` describe the user's function. `keys` and `values` have none."""

    @property
    def takes_records(self) -> bool:
        """Whether the stage takes and gives single records only, and no Batch."""
        return self.types is None or not (self.types.batched or self.types.gives.batched)

    @property
    def gives_any_number(self) -> bool:
        """Whether the stage may give any number of results, so that they cannot be matched with their records."""
        if self.types is None or self.method != "map":
            return False
        return self.types.batched or self.types.gives.batched or self.types.gives.many


class Consumer(NamedTuple):
    """What a step or an action does with the results of a pass."""

    uses: Literal["records", "keys", "nothing"] = "records"
    """Which part of the results it reads."""
    reducer: tuple[Closure, ReducerTypes] | None = None
    """The function that gets each key's values, if there is one."""
    key_range: tuple[Any, Any] | None = None
    """The least and the greatest key that it has a use for, if it drops all other pairs."""
    may_end_early: bool = False
    """Whether it may stop before it has seen all results."""


USES_ALL = Consumer()
