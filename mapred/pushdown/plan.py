"""What the source of a pass may leave out, given the stages and the consumer that its records come to."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from mapred.io.pushdown import Predicate, Pushdown
from mapred.pushdown.field_uses import FieldUses
from mapred.pushdown.scopes import FunctionScope, NotUnderstood
from mapred.pushdown.shapes import Many, Record, Shape, leaves_in, shape_of, tuple_of
from mapred.types.datatype import DataType
from mapred.udf.code_names import names_in
from mapred.udf.stage_node import Consumer, StageNode
from mapred.udf.variables import reach_of

_INTROSPECTION = frozenset(["breakpoint", "eval", "exec", "f_locals", "globals", "locals", "set_trace", "vars"])
"""With these, a function can use a variable without naming it."""
_MOST_STAGES = 64


def pushdown_for(
    record: DataType, nodes: Sequence[StageNode | None], consumer: Consumer, skipped: Counter[str]
) -> Pushdown:
    """`nodes` has None for a stage of the engine's, which is not looked into."""
    nodes = [*nodes[:_MOST_STAGES], None] if len(nodes) > _MOST_STAGES else nodes
    return Pushdown(_unused_fields(record, nodes, consumer), _predicate(record, nodes, consumer), skipped)


def _unused_fields(record: DataType, nodes: Sequence[StageNode | None], consumer: Consumer) -> frozenset[int]:
    shape: Shape = shape_of(record)
    fields = frozenset(leaves_in(shape))
    closures = [node.closure for node in nodes if node and node.closure]
    closures += consumer.reducer[:1] if consumer.reducer else ()
    reach = reach_of(closure.function for closure in closures)
    if any(_INTROSPECTION & (names.loaded_globals | names.attributes) for names in map(names_in, reach.codes)):
        return frozenset()
    uses = FieldUses({variable.key for variable in reach.assigned})
    has_exact_origin = True
    for node in nodes:
        if node is None or (node.closure and not has_exact_origin):  # An error there would show the whole record.
            uses.use(shape)
            return fields - uses.used
        shape = _after(uses, node, shape)
        has_exact_origin &= not node.gives_any_number
    _consume(uses, consumer, shape)
    return fields - uses.used


def _after(uses: FieldUses, node: StageNode, shape: Shape) -> Shape:
    """Give the shape of a stage's results."""
    if next(leaves_in(shape), None) is None:
        return None
    if node.closure is None or node.types is None:
        assert isinstance(shape, Record)
        return shape.fields[node.method == "values"]
    gives = node.types.gives
    taken = uses.declared(shape, node.types.takes)
    result = uses.result_of(node.closure, Many("batch", taken) if node.types.batched else taken)
    for container in ["items"] * gives.many + ["batch"] * gives.batched:
        if isinstance(result, Many) and result.container == container:
            result = result.item
        else:
            uses.use(result)
            result = None
    if node.method == "map":
        return uses.declared(result, gives.datatype)
    uses.use(result)
    return shape if node.method == "filter" else tuple_of(None, shape)


def _consume(uses: FieldUses, consumer: Consumer, shape: Shape) -> None:
    if consumer.uses == "nothing":
        return
    if consumer.uses == "records" or not isinstance(shape, Record):
        uses.use(shape)
        return
    keys, values = shape.fields
    uses.use(keys)
    if consumer.reducer and not uses.used.issuperset(leaves_in(values)):
        closure, types = consumer.reducer
        values = uses.declared(values, types.value)
        if types.form == "groups":
            uses.use(uses.result_of(closure, Many("groups", values)))
        else:
            uses.use(uses.result_of(closure, None, Many("batch" if types.form == "batch" else "items", values)))


def _predicate(record: DataType, nodes: Sequence[StageNode | None], consumer: Consumer) -> Predicate | None:
    from mapred.pushdown.predicate import StagePredicate

    leading = [node for node in takewhile(_takes_records, nodes) if node]
    key_range = consumer.key_range if len(leading) == len(nodes) else None
    while leading and key_range is None and not (leading[-1].method == "filter" or leading[-1].gives_any_number):
        leading.pop()
    if not leading and key_range is None:
        return None
    return partial(StagePredicate(leading, key_range), record)


def _takes_records(node: StageNode | None) -> bool:
    """Tell whether a stage works on one record at a time, in a function whose source is at hand."""
    if node is None or not node.takes_records:
        return False
    try:
        node.closure and FunctionScope(node.closure)
    except NotUnderstood:
        return False
    return True
