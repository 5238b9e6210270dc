"""What the source of a pass may leave out, given the stages and the consumer that its records come to."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from mapred.io.pushdown import Predicate, Pushdown
from mapred.pushdown.field_uses import FieldUses
from mapred.pushdown.scopes import FunctionScope, NotUnderstood
from mapred.pushdown.shapes import Many, Record, Shape, has_fields, leaves_in, shape_of, tuple_of
from mapred.types.datatype import DataType
from mapred.udf.code_names import names_in
from mapred.udf.stage_node import Consumer, StageNode
from mapred.udf.variables import outside_uses_of

_INTROSPECTION = frozenset(["breakpoint", "eval", "exec", "f_locals", "globals", "locals", "set_trace", "vars"])
"""The names by which a function can use a variable without naming it."""
_MOST_STAGES = 64


def pushdown_for(
    record: DataType, nodes: Sequence[StageNode | None], consumer: Consumer, skipped: Counter[str]
) -> Pushdown:
    """Find the fields and the rows that a source of the type `record` may leave out.

    `nodes` are the stages of the pass, with None for a stage of the engine's, which is not looked into. The source
    counts what it leaves out in `skipped`.
    """
    if len(nodes) > _MOST_STAGES:
        nodes = [*nodes[:_MOST_STAGES], None]
    return Pushdown(_unused_fields(record, nodes, consumer), _predicate(record, nodes, consumer), skipped)


def _unused_fields(record: DataType, nodes: Sequence[StageNode | None], consumer: Consumer) -> frozenset[int]:
    """Give the positions of the input's fields that neither a stage nor the consumer uses."""
    shape: Shape = shape_of(record)
    fields = frozenset(leaves_in(shape))
    closures = [node.closure for node in nodes if node and node.closure]
    if consumer.reducer:
        reducer, _ = consumer.reducer
        closures.append(reducer)
    outside = outside_uses_of(closure.function for closure in closures)
    for names in map(names_in, outside.codes):
        if _INTROSPECTION & (names.loaded_globals | names.attributes):
            return frozenset()

    uses = FieldUses(rebound={variable.key for variable in outside.assigned})
    has_exact_origin = True
    for node in nodes:
        if node is None or (node.closure and not has_exact_origin):  # An error there would show the whole record.
            uses.use(shape)
            return fields - uses.used
        shape = _after(uses, node, shape)
        if node.gives_any_number:
            has_exact_origin = False
    _consume(uses, consumer, shape)
    return fields - uses.used


def _after(uses: FieldUses, node: StageNode, shape: Shape) -> Shape:
    """Note what a stage uses of records of this shape, and give the shape of its results."""
    if not has_fields(shape):
        return None
    if node.closure is None or node.types is None:
        assert isinstance(shape, Record)
        keys, values = shape.fields
        return values if node.method == "values" else keys

    argument = uses.declared(shape, node.types.takes)
    if node.types.batched:
        argument = Many("batch", argument)
    result = uses.result_of(node.closure, argument)
    gives = node.types.gives
    if gives.many:
        result = _item_in(uses, result, "items")
    if gives.batched:
        result = _item_in(uses, result, "batch")

    if node.method == "map":
        return uses.declared(result, gives.datatype)
    uses.use(result)
    if node.method == "filter":
        return shape
    return tuple_of(None, shape)  # key_by pairs the result with the record.


def _item_in(uses: FieldUses, shape: Shape, container: str) -> Shape:
    """Give the shape of the items in this kind of container. Any other value counts as used."""
    if isinstance(shape, Many) and shape.container == container:
        return shape.item
    uses.use(shape)
    return None


def _consume(uses: FieldUses, consumer: Consumer, shape: Shape) -> None:
    """Note what the step or the action at the end of the pass uses of records of this shape."""
    if consumer.uses == "nothing":
        return
    if consumer.uses == "records" or not isinstance(shape, Record):
        uses.use(shape)
        return
    keys, values = shape.fields
    uses.use(keys)
    if not consumer.reducer or uses.used.issuperset(leaves_in(values)):
        return

    closure, types = consumer.reducer
    values = uses.declared(values, types.value)
    key = None  # Its fields are used already.
    if types.form == "groups":
        result = uses.result_of(closure, Many("groups", values))
    elif types.form == "batch":
        result = uses.result_of(closure, key, Many("batch", values))
    else:
        result = uses.result_of(closure, key, Many("items", values))
    uses.use(result)


def _predicate(record: DataType, nodes: Sequence[StageNode | None], consumer: Consumer) -> Predicate | None:
    """Make the test of whether some rows may be needed. It is None if nothing that it can follow drops rows."""
    from mapred.pushdown.predicate import StagePredicate

    leading = [node for node in takewhile(_takes_records, nodes) if node]
    key_range = consumer.key_range if len(leading) == len(nodes) else None
    if key_range is None:
        while leading and not _may_drop(leading[-1]):
            leading.pop()
        if not leading:
            return None
    return partial(StagePredicate(leading, key_range), record)


def _may_drop(node: StageNode) -> bool:
    """Tell whether a stage may give no result for a record."""
    return node.method == "filter" or node.gives_any_number


def _takes_records(node: StageNode | None) -> bool:
    """Tell whether a stage works on one record at a time, in a function whose source is at hand."""
    if node is None or not node.takes_records:
        return False
    try:
        if node.closure:
            FunctionScope(node.closure)
    except NotUnderstood:
        return False
    return True
