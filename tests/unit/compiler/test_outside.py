"""What a function reads from outside is read as the interpreter reads it, also after the program has changed it."""

import textwrap

import pytest
from harness import full
from harness.compiling import Running, same_in_both_tiers

from mapred.compiler import costs
from mapred.compiler.watch import Watch

DEFINITIONS = """
import types, threading
from mapred import borrow

class Plain:
    limit = 5
    def twice(self): return 2 * self.limit
    @property
    def thrice(self): return 3 * self.limit
    @classmethod
    def of_class(cls): return cls.limit

class Derived(Plain):
    pass

class Other:
    limit = 70

class Slotted:
    __slots__ = ("limit",)
    def __init__(self): self.limit = 4

class Local(threading.local):
    limit = 1

@dataclass
class Tax:
    percent: int
    rate = 0
    def on(self, price): return price * self.rate + self.percent

@dataclass
class Computed(Tax):
    def __post_init__(self): self.rate = self.percent * 2

@dataclass(slots=True)
class Small:
    n: int

class Base(NamedTuple):
    x: int

class Point(Base):
    scale = 2

class Hiding(Base):
    x = 40

class Color(enum.Enum):
    RED = 1
    BLUE = 2
    def weight(self): return 1

def scaled(a, by=2, *, plus=0):
    return a * by + plus

def edited(a, by=2, *, plus=0):
    return a - by

PLAIN, DERIVED, SLOTTED, LOCAL, SMALL, POINT = Plain(), Derived(), Slotted(), Local(), Small(3), Point(1)
TAX, COMPUTED, TAXES = Tax(3), Computed(3), [Computed(1), Tax(2)]
SPACE, LENT, BOUND = types.SimpleNamespace(limit=1), borrow(PLAIN), functools.partial(scaled, plus=1)
ARRAY, ARRAYS = np.arange(6), {0: np.arange(6)}
LIST, SET, DICT = list(range(5000)), set(range(5000)), dict.fromkeys(range(5000), 1)
NESTED, MANY = [[n] for n in range(3000)], [Tax(n) for n in range(3000)]
"""
CHANGES = [
    ("PLAIN.limit", "PLAIN.limit = 8; del PLAIN.limit; Plain.limit = 9; PLAIN.__class__ = Other"),
    ("PLAIN.twice() + PLAIN.thrice", "PLAIN.limit = 8; PLAIN.twice = Derived.of_class; Plain.thrice = 1"),
    ("DERIVED.limit + DERIVED.of_class()", "Plain.limit = 6; Derived.limit = 7; DERIVED.__dict__ = {'limit': 1}"),
    ("DERIVED.limit", "DERIVED.limit = 2; Derived.limit = Plain.thrice.getter(Derived.of_class); del Derived.limit"),
    ("SLOTTED.limit + SMALL.n", "SLOTTED.limit = 6; SMALL.n = 1"),
    ("LOCAL.limit + SPACE.limit + LENT.limit", "LOCAL.limit = 3; SPACE.limit = 4; PLAIN.limit = 0"),
    ("COMPUTED.on(a)", "COMPUTED.rate = 1; COMPUTED.percent = 9"),
    ("TAX.on(a)", "Tax.rate = 2; TAX.percent = 1; TAX.rate = 7"),
    ("TAXES[a % 2].on(a)", "TAXES[1].rate = 5; TAXES.reverse()"),
    ("POINT.x * POINT.scale + Hiding(a).x", "POINT.scale = 3"),
    ("Color(a % 2 + 1).weight()", "Color.weight = Plain.of_class; Color.limit = 3"),
    ("int(Tax(a) == TAX)", "TAX.percent = 1; Tax.__eq__ = Tax.__ne__ = max"),
    ("scaled(a)", "scaled.__defaults__ = (3,); scaled.__kwdefaults__['plus'] = 1; scaled.__code__ = edited.__code__"),
    ("BOUND(a)", "BOUND.keywords['plus'] = 2; BOUND.keywords['by'] = 7"),
    ("len(ARRAY)", "ARRAY.shape = 2, 3; ARRAY.shape = 3, 2"),
    ("int(ARRAY[a])", "ARRAY[1] = 9; ARRAY.dtype = np.int32; ARRAY.resize(10**6, refcheck=False); ARRAY[2] = 8"),
    ("len(ARRAYS[0])", "ARRAYS[0].shape = 2, 3"),
    ("LIST[a] + DICT[a] + (a in SET)", "LIST[1] = 7; DICT[2] = 7; SET ^= {1, -1}"),
    ("next(key for key in DICT)", "DICT[0] = DICT.pop(0)"),
    ("NESTED[-1][0] + MANY[-1].on(a)", "NESTED[-1][0] = 0; MANY[-1].percent = 0"),
]


@pytest.mark.parametrize(
    ("expression", "changes", "in_stage"),
    [
        (*case, in_stage) if in_stage == i % 2 else full(*case, in_stage)
        for i, case in enumerate(CHANGES)
        for in_stage in (False, True)
    ],
)
def test_a_change_is_seen(expression, changes, in_stage):
    source = f"{DEFINITIONS}\ndef f(a):\n    return {expression}"
    assert same_in_both_tiers(source, "int", "int", [0, 1, 2]).reason is None
    same_in_both_tiers(source, "int", "int", [0, 1, 2], changes.split("; "), in_stage)


COMPUTED_ATTRIBUTES = {
    "__getattr__": """
        class Source:
            def __getattr__(self, name): return next(TICKS)
        SOURCE = Source()
    """,
    "a descriptor of a class": """
        class Tick:
            def __get__(self, instance, owner): return next(TICKS)
        class SOURCE:
            value = Tick()
    """,
    "a property of a metaclass": """
        class Meta(type):
            value = property(lambda cls: next(TICKS))
        class SOURCE(metaclass=Meta):
            value = 0
    """,
    "__getattr__ of a module": """
        SOURCE = type(math)("source")
        SOURCE.__getattr__ = lambda name: next(TICKS)
    """,
    "a descriptor as a field": """
        class Tick:
            def __get__(self, instance, owner): return next(TICKS)
            def __set__(self, instance, value): pass
        @dataclass
        class Source:
            value: int = Tick()
        SOURCE = Source(0)
    """,
    "one member of an Enum": """
        class Source(enum.Enum):
            FIRST = 1
            SECOND = 2
            @enum.property
            def value(self): return next(TICKS)
        SOURCE = Source.FIRST
    """,
}


@pytest.mark.parametrize("name", COMPUTED_ATTRIBUTES)
def test_an_attribute_that_is_computed_at_each_use_is_left_to_the_interpreter(name):
    source = f"TICKS = itertools.count()\n{textwrap.dedent(COMPUTED_ATTRIBUTES[name])}\nf = lambda a: SOURCE.value"
    assert same_in_both_tiers(source, "int", "int", [0, 1, 2]).reason


def test_an_attribute_that_only_some_members_of_an_enum_have():
    source = f"{DEFINITIONS}\nColor.rank = 0\nf = lambda a: Color(a).rank"
    same_in_both_tiers(
        source, "int", "int", [1, 2], ["Color.RED.rank = 1", "Color.BLUE.rank = 2", "Color.RED.rank = 3"]
    )


def looking_up(mode):
    return Running(mode, "def f(i):\n    return TABLE[i]", int, TABLE=dict.fromkeys(range(5000), 1))


def test_a_large_dict_is_compared_only_after_code_that_may_change_it(monkeypatch):
    compared = []
    monkeypatch.setattr(Watch, "contents_are_unchanged", lambda watch: compared.append(watch) or True)
    running = looking_up("always")
    for _ in range(5):
        assert running.values([7]) == [1]
    assert not compared
    for _ in range(2):
        running.change_in_stage("pass")
        assert running.values([7]) == running.values([8]) == [1]
    assert len(compared) == 2 and compared[0] is compared[1]


def test_code_is_dropped_if_comparing_takes_longer_than_the_interpreter(monkeypatch):
    running = looking_up("always")
    running.values([7])
    running.task.compiler.mode = "auto"
    monkeypatch.setattr(costs, "LATER_SECONDS", 0)
    running.change_in_stage("pass")
    assert running.values([7]) == [1] and "may change the large containers" in running.stats.reason


def test_code_is_dropped_if_what_it_reads_keeps_changing_in_a_step():
    running = looking_up("always")
    for value in range(2, 8):
        running.change_in_stage(f"TABLE[7] = {value}")
        assert running.values([7]) == [value]
    assert "changes while the step runs" in running.stats.reason
