"""Whole functions: statements, the types of columns, and what is refused."""

import itertools
import re

import pytest
from harness import full, mostly_full
from harness.compiling import SAMPLES, Running, differences, module

from mapred.compiler.interface import NotCompiled
from mapred.compiler.program import CompiledFunction

GENERATORS = {
    "try": ("str", "int", """
        try:
            yield int(a)
        except ValueError:
            yield -1
    """),
    "match": ("str", "int", """
        match a:
            case "a" | "ab":
                yield 1
            case other if len(other) > 3:
                yield len(other)
            case _:
                raise ValueError(a)
    """),
    "closures": ("list[int]", "int", """
        total = 0
        def add(n, by=2):
            nonlocal total
            total += n % 9 * by
        for n in a:
            add(n)
            yield (lambda: total)()
    """),
    "a list that grows while it is read": ("list[int]", "int", """
        for n in a:
            if 0 < n < 9:
                a.append(n - 1)
            yield n
    """),
    "aliases": ("list[int]", "list[list[int]]", """
        rows = [a[:2]] * 2
        rows[0].append(1)
        yield rows
        rows[1] += [2]
        yield rows
    """),
    "groups": ("list[str]", "tuple[int, list[str]]", """
        groups = collections.defaultdict(list)
        for word in a:
            groups[len(word)].append(word)
        yield from sorted(groups.items(), key=lambda group: -group[0])
    """),
    "counts": ("list[str]", "tuple[str, float]", """
        counts = collections.defaultdict(int)
        for word in a:
            counts[word[:1]] += 0.5 if word > "b" else 1
        yield from counts.items()
    """),
    "a dict that loses and gains keys": ("list[int]", "tuple[int, int]", """
        last = {}
        for position, n in enumerate(a):
            if n % 23 in last:
                del last[n % 23]
            last[n % 23] = position
        yield from last.items()
    """),
    "a dict that changes while it is read": ("list[int]", "int", """
        seen = dict.fromkeys(a)
        for n in seen:
            if n == 1:
                seen[999] = None
            yield n
    """),
    "a variable that may be unbound": ("int", "int", """
        if a > 2:
            b = a
        yield b
    """),
    "an iterator": ("list[int]", "tuple[int, int]", """
        rest = iter(a)
        for first in rest:
            yield first, next(rest, -1)
    """),
    "text that grows": ("list[str]", "str", """
        text = before = ""
        for word in a:
            before, text = text, text + word
            yield before + "."
        yield text
    """),
    "more results than a buffer holds": ("bool", "tuple[str, list[int]]", """
        for i in range(9000):
            yield f"{i}" * a, [i] * (i % 3)
    """),
    "slices that are assigned": ("list[int]", "list[int]", """
        del a[9:]
        a[1:2] = a
        yield a
        a[-2:1] = (7, 8)
        del a[:1]
        a *= 2
        yield a
    """),
    "a heap": ("list[int]", "list[int]", """
        heap = []
        for n in a:
            heapq.heappush(heap, n % 11)
            if n % 3 == 0:
                yield [heapq.heappop(heap), heapq.heappushpop(heap, 5), *heap]
    """),
    "sets that change in place": ("list[int]", "list[int]", """
        items = same = set(a)
        items -= {1, 5}
        items ^= frozenset(a[2:9])
        yield sorted(same)
        items &= set(range(30))
        items.difference_update(a[:1])
        yield sorted(same.symmetric_difference([2]))
    """),
    "a dict as a stack": ("list[int]", "tuple[int, int]", """
        table = dict(enumerate(a[:9]))
        table |= {0: -1}
        while table:
            yield table.popitem()
    """),
    "a zip that takes no more than it needs": ("list[int]", "tuple[int, int]", """
        last = 0
        yield from zip(a[:2], ((last := n) for n in a))
        yield from zip(a, dict(enumerate(a)).values())
        yield last, 0
    """),
    "a loop with an else": ("int", "int", """
        for divisor in range(2, 9):
            if a % divisor == 0:
                break
        else:
            divisor = 0
        yield divisor
    """),
}  # fmt: skip
TYPES = """
class Color(enum.StrEnum):
    RED = "r"
    BLUE = "b"

@dataclass(slots=True)
class Order:
    color: Color | None
    size: Literal["s", "m", 3]
    items: list[tuple[str | None, Annotated[Decimal, Digits(9, 2)]]]
    place: Annotated[NDArray[np.float32], Shape(2)]
    extra: dict[str, int] | None
    small: np.uint8
    flag: bool

ORDERS = [
    Order(Color.RED, "s", [("a", Decimal("1.50")), (None, Decimal("-2.00"))], [1, 2], {"a": 1}, 255, True),
    Order(None, 3, [], [0.5, -1], None, 0, False),
]
"""


@pytest.mark.parametrize("name", mostly_full(GENERATORS, one_in=4))
def test_a_generator_gives_what_python_gives(name):
    takes, gives, body = GENERATORS[name]
    rows = [(sample,) for sample in SAMPLES[takes]]
    given_up = differences(module(f"def f(a):{body}")["f"], [eval(takes)], eval(gives), rows, many=True)
    assert len(given_up) < len(rows) - 1 or not given_up


@pytest.mark.parametrize(
    ("gives", "expression"),
    [
        ("Order", "a"),
        full("Order", "Order(Color.BLUE, 'm', a.items[::-1], a.place, None, a.small // 2, not a.flag)"),
        full("tuple[str, float]", "f'{a.color} {a.size}', sum(a.place) + len(a.items)"),
    ],
)
def test_every_layout_is_read_and_written(gives, expression):
    scope = module(f"{TYPES}\ndef f(a):\n    return {expression}")
    rows = [(order,) for order in scope["ORDERS"] * 40]
    assert differences(scope["f"], [scope["Order"]], eval(gives, scope), rows) == []


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("print(a)", "`print(a)`: print is not compiled"),
        ("SEEN.append(a)", "`SEEN.append(a)`: it changes a container from outside the function"),
        ("rows = SEEN if a else []; rows.append(a)", "it changes a container from outside"),
        ("NESTED['a'].add(a)", "it changes a container from outside"),
        ("COUNTS[a]", "it changes a container from outside"),
        ("global SEEN; SEEN = []", "it changes a variable outside the function"),
        ("BOX.count = a", "`BOX.count`: assigning to this is not compiled"),
        ("np.random.random()", "is not compiled"),
        ("f(a - 1)", "recursion is not compiled"),
        ("import os", "`import os`: `import` is not compiled; import at the top"),
        ("a + HUGE", "an int has more than 575 bits"),
        ("b = ()\n    while a: b = (b, b)", "nests without end"),
        ("try: a = 1 // a\n    except ZeroDivisionError: print()", "print is not compiled"),
    ],
)
def test_what_is_refused_has_its_place(body, reason):
    outside = "HUGE = 2**600\nSEEN, NESTED, COUNTS, BOX = [], {'a': {1}}, collections.defaultdict(int), lambda: 0"
    with pytest.raises(NotCompiled, match=rf"sample\d+\.py:\d+: .*{re.escape(reason)}"):
        differences(module(f"{outside}\ndef f(a):\n    {body}\n    return 0")["f"], [int], int, [(1,)])


def test_adding_to_a_slice_leaves_the_whole_alone_whatever_the_record_before_left():
    function = module("def f(a):\n    whole = a.lower()\n    return whole[:-1] + 'x', whole")["f"]
    rows = [("a" * size,) for pair in itertools.product(range(1, 26), repeat=2) for size in pair]
    assert differences(function, [str], tuple[str, str], rows) == []


def test_a_function_is_refused_once_its_source_has_changed():
    function = module("def f(a):\n    return a + 1")["f"]
    other = module("def f(a):\n    return a + 2")["f"].__code__
    function.__code__ = other.replace(co_filename=function.__code__.co_filename)
    with pytest.raises(NotCompiled, match="not what its file now says"):
        differences(function, [int], int, [(1,)])


def test_lambdas_on_one_line_are_told_apart():
    functions = module("fs = [lambda a: a + 1, lambda a: (lambda b: b * 2)(a), (lambda: lambda a: -a)()]")["fs"]
    for function in functions:
        assert differences(function, [int], int, list(itertools.product([3, 5]))) == []


def test_every_obstacle_is_listed_with_a_remedy():
    source = """
    def noted(a):
        SEEN.append(a)
        return a

    def f(a):
        import os
        size = os.stat(str(noted(a))).st_size
        for part in open(a):
            if size > len(part):
                print(part, size + 1)
        with LOCK:
            first, second = divmod(a, 2)
            return f(first)
    """
    running = Running("always", source, int, SEEN=[], LOCK=None)
    assert not running.tiers.is_compiled()
    obstacles = [running.stats.reason, *running.stats.other_obstacles]
    places = ["import os", "SEEN.append(a)", "open(a)", "print(part, size + 1)", "with LOCK:", "f(first)"]
    assert [each.split("`")[1] for each in obstacles] == places
    assert all("; " in each for each in obstacles)


@pytest.mark.parametrize(
    ("body", "is_projection"),
    [("return a[1], a, 5", True), ("return a[1], a, a[0]", True), ("return a[1], a, -a[0]", False),
     ("assert a[0]; return a[1], a, 5", False)],
)  # fmt: skip
def test_a_function_that_only_picks_fields_needs_no_machine_code(body, is_projection):
    takes = "tuple[int, dict[str, int] | None]"
    running = Running("always", f"def f(a): {body}", f"tuple[dict[str, int] | None, {takes}, int]", takes=takes)
    assert CompiledFunction(running.tiers.call, "test").is_projection == is_projection
    records = [(1, None), (2, {"a": 3})]
    assert running.values(records) == list(map(running.scope["f"], records))
