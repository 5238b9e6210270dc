"""Which fields a pass is found to use, and which rows it is found to drop."""

import math
import random
from collections import Counter
from functools import partial

import pytest
from harness.compiling import module
from harness.random_tables import DATACLASS, HEADERS, NAMED_TUPLE, PRELUDE, columns, condition
from harness.seeds import seeds

from mapred.io.pushdown import Interval
from mapred.pushdown.plan import pushdown_for
from mapred.types.annotations import datatype_for
from mapred.types.fields import flatten
from mapred.types.records import pair_of
from mapred.types.scalars import INT, TRUTH
from mapred.udf.closure import Closure
from mapred.udf.signatures import MapperTypes, ReducerTypes, Result
from mapred.udf.stage_node import Consumer, StageNode

ALL = "all"


def defined(source, header=NAMED_TUPLE):
    scope = module(PRELUDE.format(header=header) + source)
    return scope["f"], datatype_for(scope["Row"])


def filtered_by(function, row, consumer=Consumer("nothing")):  # noqa: B008
    types = MapperTypes(None, row, False, Result(TRUTH, many=False, batched=False))
    return pushdown_for(row, [StageNode("filter", row, row, Closure("f", function), types)], consumer, Counter())


def names_of_used(row, pushdown, skipped=0):
    used = {field.name for i, field in enumerate(flatten(row), skipped) if i not in pushdown.unused}
    return ALL if len(used) == len(flatten(row)) else " ".join(sorted(used))


@pytest.mark.parametrize(
    ("body", "used"),
    [
        ("return r.id > 0 and r.inner.b", "id inner.b"),
        ("return r[0] + r[-1][0]", "id inner.a"),
        ("return gross(r) + r.double + r.is_named('a')", "id name size"),
        ("x = r; a, b = x.inner; return b", "inner.b"),
        ("pair = (r.day, r.name); return pair[1]", "name"),
        ("return r is not None and r.tip is None", "tip"),
        ("return (r if r.flag else r).size", "flag size"),
        ("return any(tag > r.id for tag in r.tags)", "id tags"),
        ("return len(r)", ALL),
        ("return f'{r}'", ALL),
        ("return r == r", ALL),
        ("return [r][0].id", ALL),
        ("return r._replace(id=1).id", ALL),
        ("first, *_ = r; return first", ALL),
        ("return gross(*[r])", ALL),
        ("return r[len('a')]", ALL),
        ("return eval('r' + '.id')", ALL),
        ("return locals()['r'].id", ALL),
        ("return FRAME.query('size > @r.size')", ALL),
        ("global KEPT; KEPT = r", ALL),
        ("global gross; gross = repr; return gross(r)", ALL),
        ("gross = repr; return gross(r)", ALL),
        ("x = r.inner\n    for _ in 'ab':\n        print(x[1])\n        x = r", ALL),
        ("def g(): return r.id\n    return g()", ALL),
        ("return f(r)", ALL),
        ("match r:\n        case (1, *_): return True", ALL),
        ("raise ValueError(r)", ALL),
    ],
)
def test_the_fields_that_a_function_uses(body, used):
    function, row = defined(f"def f(r):\n    {body}")
    assert names_of_used(row, filtered_by(function, row)) == used


def test_a_record_that_is_changed_or_looks_its_fields_up_itself_is_used_whole():
    function, row = defined("def f(r):\n    r.id = 1", DATACLASS)
    assert names_of_used(row, filtered_by(function, row)) == ALL
    function, row = defined("f = lambda r: r.id\nRow.__getattribute__ = lambda self, name: 1", DATACLASS)
    assert names_of_used(row, filtered_by(function, row)) == ALL


@pytest.mark.parametrize(
    ("body", "used"),
    [
        ("return len(rows)", ""),
        ("return sum(r.size for r in rows) + rows[0].id", "id size"),
        ("last = None\n    for r in rows:\n        if last is not None: print(last.day)\n        last = r", "day"),
        ("rows.sort(key=lambda r: r.moment); return [r.name for r in rows[:3]]", "moment name"),
        ("return max(rows, key=lambda r: r.tip).id", "id tip"),
        ("return max(rows).id", ALL),
        ("return sorted(rows, key=gross)[0].id", ALL),
        ("return rows[0]", ALL),
        ("yield from rows", ALL),
    ],
)
def test_the_fields_that_a_reducer_uses(body, used):
    function, row = defined(f"def f(key, rows):\n    {body}")
    types = ReducerTypes(INT, row, "list", Result(row, many=False, batched=False))
    pushdown = pushdown_for(pair_of(INT, row), [], Consumer("keys", (Closure("f", function), types)), Counter())
    assert 0 not in pushdown.unused and names_of_used(row, pushdown, skipped=1) == used


def cases_of(row, records, position):
    """Give what statistics would say of a field."""
    values = flatten(row)[position].datatype.decode(row.encode(records).leaves()[position])
    ordered = [each for each in values if each is not None and each == each and not isinstance(each, list)]
    others = [None] * (None in values) + [math.nan] * any(each != each for each in values)
    return [Interval(min(ordered), max(ordered)), *others] if ordered else others


def records_of(function, chance):
    scope = function.__globals__
    return [
        scope["Row"](*fields[:-1], scope["Inner"](**fields[-1]))
        for fields in zip(*columns(chance).values(), strict=True)
    ]


@pytest.mark.parametrize("seed", seeds(2, stop=40))
def test_rows_are_ruled_out_only_if_the_function_drops_them_all(seed):
    chance = random.Random(seed)
    verdicts = Counter()
    for _ in range(40):
        text = condition(chance, "r", depth=3)
        function, row = defined(f"f = lambda r: {text}", chance.choice(HEADERS))
        predicate = filtered_by(function, row).predicate
        records = records_of(function, chance)
        for start in range(0, len(records), 30):
            some = records[start : start + chance.choice([1, 30])]
            is_needed = predicate(partial(cases_of, row, some))
            assert is_needed or not any(map(function, some)), (text, start)
            verdicts[is_needed] += 1
    assert verdicts[False] > 50


@pytest.mark.parametrize(
    ("body", "is_needed"),
    [
        ("return r.id > LIMIT", False),
        ("return r.name.upper() != 'A' and r.size * 2 < 9 and r.id > 30", False),
        ("return not r.flag or r.id in [31, 99]", False),
        ("return r.id > 30 and print(r)", False),
        ("if r.id < 30:\n        return False\n    return open(r.name)", False),
        ("return r.day >= date.fromisoformat('2020-01-01')", False),
        ("return print(r) and r.id > 30", True),
        ("return 1 / r.id and r.id > 30", True),
        ("return r.name > 5 and r.id > 30", True),
        ("return r.id > Odd(30)", True),
        ("global LIMIT; LIMIT = 150; return r.id > LIMIT", True),
        ("return r.id > MISSING", True),
    ],
)
def test_a_condition_must_be_pure_and_unable_to_raise_as_far_as_it_is_evaluated(body, is_needed):
    function, row = defined(f"class Odd(int): pass\ndef f(r):\n    {body}")
    records = records_of(function, random.Random(0))[:30]
    assert filtered_by(function, row).predicate(partial(cases_of, row, records)) == is_needed
