"""A function may move unless it reads something of its rank, or changes something outside itself."""

import importlib
import itertools
import sys
import threading
import time
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from mapred import borrow, reducers
from mapred.inspection.mobility import examine
from mapred.inspection.source import syntax
from mapred.udf.bindings import Binding
from mapred.udf.closure import Closure
from mapred.udf.functions import Function
from mapred.udf.variables import Variable

IMPORTS = """\
import bisect, contextlib, copy, csv, dataclasses, functools, hashlib, heapq, io, itertools, json, logging, math
import operator, os, random, re, socket, sqlite3, sys, threading, time, types
from collections import OrderedDict, defaultdict, deque, Counter as Tally
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple
import numpy as np
from mapred import Batch, Context, Counter, borrow, mapper
"""
VALUES = """\
NUMBERS = [1.5, 2.5]
ROWS = [[1], [2]]
GROUPS = {"a": [1], "b": [2]}
CONFIG = {"n": 3, "seen": []}
SEEN = set()
VECTOR = np.ones(4)
MATRIX = np.ones((4, 4))
ctx = object.__new__(Context)
comm = type("Comm", (), {"__module__": "mpi4py.MPI"})()
"""
FILE_NUMBERS = itertools.count()


def cases(text):
    """The programs in a text, which blank lines set apart."""
    return [pytest.param(case, id=" ".join(case.split())[-70:]) for case in text.strip().split("\n\n")]


MAY_MOVE = cases("""
f = lambda x: NUMBERS[x] + MATRIX[x].sum() + len(GROUPS[x])

f = str.lower

f = math.sqrt

f = np.sqrt

f = operator.itemgetter(1)

f = GROUPS.get

f = re.compile("a+").findall

f = partial(max, 3)

f = SEEN.__contains__

g, f = lambda x: SEEN.add(x), lambda x: x in NUMBERS

def f(record):
    record["a"] = 1
    record.tags.append(NUMBERS)
    del record["b"]

def f(key, values):
    values.sort()
    heapq.heapify(values)
    return values.pop()

def f(x):
    cost = NUMBERS[x]
    cost += 1
    weight = VECTOR[x]
    weight *= 2
    cell = MATRIX[x, x]
    cell -= MATRIX[x][x]
    size = MATRIX.shape[0]
    size -= 1

def f(x):
    n = CONFIG["n"]
    n += 1
    m = CONFIG.get("n", 0)
    m += 1

def f(x):
    for own in list(NUMBERS), NUMBERS[:], NUMBERS.copy(), sorted(NUMBERS), NUMBERS + [x], [*NUMBERS]:
        own.append(x)

def f(x):
    own = copy.deepcopy(ROWS)
    own[0].append(x)
    rows = [list(row) for row in ROWS]
    rows[0].append(x)

def f(x):
    options = {**CONFIG, "n": x}
    options["n"] += 1
    more = dict(CONFIG, n=x)
    more.update(m=2)

def f(x):
    for own in MATRIX.copy(), MATRIX * 2, np.array(MATRIX), MATRIX.astype(float), MATRIX.max(0), np.max(MATRIX, 0):
        own[0] = x
        own -= 1

def f(x):
    near = VECTOR > x
    rows = MATRIX[near & ~np.isnan(VECTOR)]
    rows -= 1
    best = MATRIX[np.argsort(VECTOR)[:2]]
    best /= 2

def g(x, *, weights):
    weights = weights.copy()
    weights[x] = 0
f = partial(g, weights=VECTOR)

def f(x):
    total = np.zeros(4)
    for row in MATRIX:
        total += row
    return np.add(total, VECTOR, out=total)

def f(x):
    for row, own in zip(ROWS, x):
        own.append(row[0])
    for i, row in enumerate(ROWS):
        i += 1
    found, table = [], ROWS
    found.append(table[0])

def f(x):
    state = {"table": ROWS, "found": []}
    state["found"].append(x)

def fill(own, table):
    own.extend(table)
def f(x):
    own = []
    fill(own, ROWS)
    own.sort()

def f(x):
    count = 0
    def visit(node):
        nonlocal count
        count += 1
        for child in GROUPS[node]:
            visit(child)
    visit(x)

def f(x):
    seen, queue = {x}, deque([x])
    while queue:
        for other in GROUPS.get(queue.popleft(), ()):
            seen.add(other)
            queue.append(other)

class Walker:
    def __init__(self, table):
        self.table = table
        self.path = []
    def step(self, x):
        self.path.append(self.table[x])
f = lambda x: Walker(ROWS).step(x)

@dataclass
class State:
    table: list
    path: list = field(default_factory=list)
    def __post_init__(self):
        self.size = len(self.table)
def f(x):
    state = State(ROWS)
    state.path.append(x)
    state.size += 1

@dataclass
class Options:
    rate: float
OPTIONS = Options(0.5)
def f(x):
    for own in dataclasses.replace(OPTIONS), copy.copy(OPTIONS):
        own.rate = x

class Point(NamedTuple):
    x: float
class Kind(Enum):
    A = 1
ORIGIN = Point(0.0)
f = lambda x: (Point(x), ORIGIN._replace(x=x), ORIGIN.x, Kind(x).value, Kind.A.name)

class Model:
    def __init__(self):
        self.weights = np.ones(3)
    def fit(self, x):
        self.weights += x
    def __call__(self, x):
        return self.weights @ x
f = Model()

calls = Counter()
def f(x):
    calls.add()
    ctx.counter("calls").add(ctx.size + comm.size + comm.Get_size())

log = logging.getLogger("job")
lock = threading.Lock()
def f(x):
    with lock:
        log.info("%s %s", os.getpid(), os.nice(0))
        print(x, NUMBERS, file=sys.stderr, flush=True)
        sys.stderr.write("done")
        time.sleep(0)

FOLDER = Path("results")
def f(x):
    (FOLDER / x).write_text(x)
    with open(x, "w") as file:
        json.dump(CONFIG, file)
        csv.writer(file).writerows(ROWS)

def f(x):
    chance = np.random.default_rng(x)
    own = NUMBERS.copy()
    chance.shuffle(own)
    return chance.normal(), random.Random(x).choice(ROWS)

def f(x):
    np.random.seed(x)
    random.seed(x)
    return np.random.rand() + random.random()

f = lambda x: np.random.rand() + random.random()

np.random.seed(0)
f = lambda x: np.sqrt(x) + random.random()

GRAPH = defaultdict(list, a=[1])
f = lambda x: len(GRAPH[x])

BASE = hashlib.sha256(b"salt")
def f(x):
    state = BASE.copy()
    state.update(x)

def f(x):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda row: sum(row), ROWS))

db = borrow(sqlite3.connect(":memory:"))
f = lambda x: db.execute("select ?", [x]).fetchone()

def f(x):
    match x:
        case [first, *_] if first in SEEN:
            return first

def f(x):
    try:
        return Decimal(x) + sum(row[0] for row in ROWS if (n := len(row)))
    except ValueError as error:
        raise KeyError(x) from error

def f(x, weights=VECTOR):
    try:
        weights = weights.copy()
        weights[x] = 0
    finally:
        x.eval()

@mapper
def g(x: int) -> int:
    return NUMBERS[x]
f = lambda x: g(x)
""")

FILL_CACHES = cases("""
memo = {}
def f(x):
    if x not in memo:
        memo[x] = math.sqrt(x)
    return memo[x]

def f(x, memo={}):
    return memo.setdefault(x, x * x)

table = None
def load():
    global table
    if table is None:
        table = np.arange(9.0)
    return table
def f(x):
    value = load()[x]
    value += 1

@lru_cache
def f(x):
    return x and f(x - 1) + NUMBERS[0]

def memoized(function):
    results = {}
    @functools.wraps(function)
    def wrapper(*args):
        if args not in results:
            results[args] = function(*args)
        return results[args]
    return wrapper
f = memoized(lambda x: x * 2)

class Model:
    def __init__(self):
        self.memo = {}
        self.loaded = None
    @cached_property
    def table(self):
        return list(range(9))
    def weights(self):
        if self.loaded is None:
            self.loaded = np.ones(9)
        return self.loaded
    def score(self, x):
        if x not in self.memo:
            self.memo[x] = self.table[x] * self.weights()[x]
        return self.memo[x]
f = Model().score

start = time.time()
calls = Counter()
f = lambda x: calls.add() or print(time.time() - start)

def f(x):
    import colorsys
    from lazily_loaded import scaled
    return scaled(x)

f = lambda x: np.random.rand()
""")

CHANGE_SOMETHING = cases("""
count = 0
def f(x):
    global count
    count += 1
    if count % 100 == 0:
        print(count)

def make():
    last = None
    def f(x):
        nonlocal last
        before, last = last, x
        return before
    return f
f = make()

def f(x):
    if x == 123456789:
        GROUPS[x] = []

def f(x):
    del GROUPS[x]

f = lambda x: x not in SEEN and not SEEN.add(x)

f = SEEN.add

f = partial(heapq.heappush, NUMBERS)

note = NUMBERS.append
f = lambda x: note(x)

f = lambda x: list(map(SEEN.add, x))

f = lambda x: list.append(NUMBERS, x)

f = lambda x: GROUPS[x].append(x)

f = lambda x: CONFIG.get("seen").append(x)

INDEX = defaultdict(lambda: defaultdict(list))
def f(x):
    found = INDEX[x][x]
    found.append(x)

IDS = defaultdict(lambda: len(IDS))
f = lambda x: IDS[x]

IDS = {}
f = lambda x: IDS.setdefault(x, len(IDS))

def f(x):
    row = ROWS[x]
    row += [x]

def f(x):
    centre = MATRIX[x]
    centre += x

def f(x):
    part = VECTOR[1:]
    part *= 2

def f(x):
    np.asarray(MATRIX).T.reshape(-1)[x] = 0

f = lambda x: np.add(VECTOR, x, out=VECTOR)

f = lambda x: np.multiply(x, x, VECTOR)

f = lambda x: np.add.at(VECTOR, x, 1)

f = lambda x: VECTOR.fill(x)

f = lambda x: bisect.insort(NUMBERS, x)

f = lambda x: random.shuffle(NUMBERS)

f = lambda x: np.random.default_rng(x).shuffle(VECTOR)

def f(x):
    from heapq import heappush as push
    push(NUMBERS, x)

def f(x):
    for name, group in sorted(GROUPS.items()):
        group.append(x)

def f(x):
    for i, (row, value) in enumerate(zip(ROWS, x)):
        row[0] = value

f = lambda x: [group.clear() for group in GROUPS.values()]

f = lambda x: min(ROWS, key=len).append(x)

def f(x):
    own = list(ROWS)
    own[0].append(x)

def f(x):
    own = GROUPS.copy()
    own[x].append(x)

def f(x):
    target = []
    if x:
        target = NUMBERS
    target.append(x)

def f(x):
    before = []
    for row in ROWS:
        before.append(x)
        before = row

def f(x):
    try:
        own = NUMBERS
        own = list(x)
    except TypeError:
        own.clear()

def note(table, *, key):
    table[key] = 1
def forward(*args, **kwargs):
    return note(*args, **kwargs)
f = lambda x: forward(GROUPS, key=x)

def group_of(x):
    return GROUPS[x]
f = lambda x: group_of(x).append(x)

def rows():
    yield from ROWS
def f(x):
    for row in rows():
        row.pop()

def f(x):
    def note(value):
        SEEN.add(value)
    return sorted(x, key=note)

def f(x, seen=[]):
    seen.append(x)

def g(x, *, table):
    table[x] = 1
f = partial(g, table={})

def f(x):
    f.calls += 1
f.calls = 0

class Running:
    total = 0
    def __call__(self, x):
        self.total += x
f = Running()

class Base:
    def note(self, x):
        self.seen.append(x)
class Model(Base):
    def __init__(self):
        self.seen = []
    def note(self, x):
        super().note(x)
f = Model().note

class Node:
    made = 0
    def __init__(self):
        type(self).made += 1
f = lambda x: Node()

class Node:
    shared = []
    def note(self, x):
        self.shared.append(x)
f = lambda x: Node().note(x)

class Holder:
    def __init__(self, rows):
        self.rows = rows
    def note(self, x):
        self.rows.append(x)
f = lambda x: Holder(ROWS).note(x)

@dataclass(slots=True)
class State:
    seen: list
STATE = State([])
f = lambda x: STATE.seen.append(x)

class State(NamedTuple):
    seen: list
f = lambda x: State(NUMBERS).seen.append(x)

class Ids:
    last = 0
    @property
    def fresh(self):
        self.last += 1
        return self.last
IDS = Ids()
f = lambda x: IDS.fresh

class Vocabulary(dict):
    def __missing__(self, word):
        self[word] = len(self)
        return self[word]
WORDS = Vocabulary()
f = lambda x: WORDS[x]

class Row(NamedTuple):
    key: int
    def register(self):
        SEEN.add(self.key)
f = lambda row: row.register()

STEPS = {"keep": lambda x: x, "note": lambda x: SEEN.add(x)}
f = lambda x: STEPS[x](x)

STATE = types.SimpleNamespace(n=0)
f = lambda x: setattr(STATE, "n", x)

@contextlib.contextmanager
def timed():
    yield
    NUMBERS.append(time.time())
def f(x):
    with timed():
        pass

@lru_cache
def group_of(x):
    return []
f = lambda x: group_of(x).append(x)

def f(x):
    os.environ["MODE"] = x

def f(x):
    globals()["last"] = x

def f(x):
    ThreadPoolExecutor().submit(heapq.heappush, NUMBERS, x)

f = lambda x: ROWS[x > 0].append(x)

def f(x):
    for row in ROWS:
        found = row
        if x:
            break
        found = []
    found.clear()

def f(x):
    own = defaultdict(list)
    own[x].append(ROWS[x])
    own[x][0].clear()

def counted(function):
    def wrapper(x):
        SEEN.add(x)
        return function(x)
    return wrapper
def f(x):
    @counted
    def inner(y):
        return y
    return inner(x)

table = borrow({})
def f(x):
    table[x] = 1
""")

DRAW = cases("""
chance = np.random.default_rng(0)
f = lambda x: chance.normal()

chance = random.Random(0)
f = chance.gauss

chance = borrow(np.random.RandomState(0))
f = lambda x: x.sample(random_state=chance)

chance = None
def generator():
    global chance
    if chance is None:
        chance = np.random.default_rng(0)
    return chance
f = lambda x: generator().normal()

np.random.seed(0)
f = lambda x: np.random.rand()

ids = itertools.count()
f = lambda x: next(ids)

fresh = itertools.count().__next__
f = lambda x: fresh()

colours = (name for name in "rgb")
f = lambda x: list(zip(x, colours))

out = open("out.txt", "w")
f = lambda x: print(x, file=out)

out = borrow(open("out.txt", "w"))
f = lambda x: out.write(x)

out = csv.writer(io.StringIO())
f = lambda x: out.writerow(x)

source = io.StringIO("a")
f = lambda x: source.getvalue() + source.readline()
""")

DRAW_AS_ONLY_THE_SOURCE_SHOWS = cases("""
from random import choice
random.seed(0)
f = lambda x: choice(x)
""")

BELONG_TO_A_RANK = cases("""
f = lambda x: (ctx.rank, x)

f = lambda x: ctx.comm

f = lambda x: comm.rank

where = lambda given: given.Get_rank()
f = lambda x: where(comm)

f = lambda x: comm.send(x, 0)

f = lambda x: x.open(comm=comm)

def f(x):
    from mpi4py import MPI
    return MPI.Get_processor_name()

f = lambda x: socket.gethostname()

class Job:
    def __init__(self):
        self.context = ctx
    def tag(self, x):
        return self.context.rank
f = Job().tag
""")


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch, tmp_path):
    """Each test has its own modules, and generators that nobody has seeded."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(syntax, "code_files", lambda: {"driver": sys.modules["driver"].__file__})
    monkeypatch.setitem(sys.modules, "driver", ModuleType("driver"))
    monkeypatch.setattr(sys.modules["driver"], "__file__", "", raising=False)
    monkeypatch.setitem(sys.modules, "lazily_loaded", None)
    del sys.modules["lazily_loaded"]
    Path("lazily_loaded.py").write_text("FACTOR = 2\ndef scaled(x):\n    return FACTOR * x\n")
    np.random.set_bit_generator(np.random.MT19937())


def loaded(source, *, has_source=True):
    """A module that has run this source."""
    path = Path(f"driver{next(FILE_NUMBERS)}.py").resolve()
    text = f"{IMPORTS}{VALUES}{source}\n"
    if has_source:
        path.write_text(text)
    module = ModuleType("driver")
    module.__file__ = str(path)
    sys.modules["driver"] = module
    exec(compile(text, path, "exec"), vars(module))
    return module


def mobility(function, **given):
    (found,) = examine([Closure("f", function, **given)], 1)
    assert "could not be examined" not in found.obstacle
    return found


def differing(first, second):
    """The names of the fingerprints that differ between two functions."""
    ones = mobility(first).fingerprints
    others = mobility(second).fingerprints
    return [name for name in ones | others if ones.get(name) != others.get(name)]


@pytest.mark.parametrize("source", MAY_MOVE)
def test_a_function_that_keeps_to_itself_may_move(source):
    first = mobility(loaded(source).f)
    assert first.obstacle == ""
    assert first == mobility(loaded(source).f)


@pytest.mark.parametrize("source", FILL_CACHES)
def test_a_call_changes_no_fingerprint(source):
    function = loaded(source).f
    before = mobility(function)
    function(3)
    assert before.obstacle == ""
    assert mobility(function) == before


@pytest.mark.parametrize("source", CHANGE_SOMETHING)
def test_a_function_that_changes_something_outside_stays(source):
    assert mobility(loaded(source).f).obstacle.startswith("changes ")


@pytest.mark.parametrize("source", DRAW + DRAW_AS_ONLY_THE_SOURCE_SHOWS + BELONG_TO_A_RANK)
def test_a_function_that_depends_on_its_rank_or_on_earlier_calls_stays(source):
    assert mobility(loaded(source).f).obstacle


@pytest.mark.parametrize("source", CHANGE_SOMETHING + DRAW + BELONG_TO_A_RANK)
def test_a_function_stays_without_its_source_too(source):
    assert mobility(loaded(source, has_source=False).f).obstacle


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda x: time.sleep(NUMBERS[x]) or x",
        "f = lambda x: (ctx.size, GROUPS.get(x), MATRIX[x].sum())",
        "f = lambda x: GROUPS.get(x.__dict__['key'])",
        "RATE = 2\ndef f(x):\n own = {}\n own[x] = RATE\n x += 1\n return own",
        "def slow(x):\n Path(x).write_text(str(os.getpid()))\nf = lambda x: slow(x) or x in SEEN",
    ],
)
def test_without_source_a_function_that_cannot_change_anything_may_move(source):
    assert mobility(loaded(source, has_source=False).f).obstacle == ""


def test_a_file_that_was_edited_is_not_trusted():
    module = loaded("f = lambda x: SEEN.add(x)")
    path = Path(module.__file__)
    path.write_text(path.read_text().replace("SEEN.add(x)", "x"))
    assert mobility(module.f).obstacle


@pytest.mark.parametrize(
    ("source", "obstacle"),
    [
        (
            "n = 0\ndef f(x):\n global n\n n += 1",
            "changes the variable n; use a Counter",
        ),
        ("f = partial(lambda x, *, out: out.add(x), out=set())", "changes the side input out; change a copy"),
        ("class A:\n def f(self, x):\n  self.last = x\nf = A().f", "changes the attribute last;"),
        ("f = lambda x: ctx.rank", "reads ctx.rank"),
        ("db = sqlite3.connect(':memory:')\nf = lambda x: db.execute(x)", "wrap it in borrow()"),
    ],
)
def test_an_obstacle_names_its_cause(source, obstacle):
    assert obstacle in mobility(loaded(source).f).obstacle


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("mine = {{1: {}}}\nf = lambda x: mine[x]", "the variable mine"),
        ("mine = {}\ng = lambda: mine\nf = lambda x: g()", "the variable mine"),
        ("f = lambda x, mine={}: mine", "the variable mine"),
        ("f = lambda x: x + {}", "its code"),
        ("f = partial(lambda x, *, table: table[x], table=[{}])", "the side input table"),
        ("f = partial(max, {})", "an argument of its partial"),
        ("f = {{1: {}}}.get", "its object"),
        ("mine = {}\nclass Row:\n def score(self):\n  return mine\nf = lambda row: row.score()", "the variable mine"),
        ("import lazily_loaded as m\nm.FACTOR = {}\nf = lambda x: m.scaled(x)", "the variable FACTOR"),
    ],
)
def test_a_value_that_differs_is_named(source, name):
    ones = mobility(loaded(source.format(0)).f).fingerprints
    others = mobility(loaded(source.format(1)).f).fingerprints
    assert [key for key in ones if ones[key] != others[key]] == [name]


def test_variables_of_one_name_are_kept_apart():
    source = "make = lambda n: lambda: n\nparts = [make(0), make({}), make(1)]\nf = lambda x: [g() for g in parts]"
    assert differing(loaded(source.format(0)).f, loaded(source.format(1)).f)


def test_the_folder_and_the_named_environment_variables_count(monkeypatch):
    function = loaded("NAME = 'SHARD'\nf = lambda x: os.environ[NAME]").f
    monkeypatch.setenv("SHARD", "0")
    before = mobility(function).fingerprints
    monkeypatch.setenv("SHARD", "1")
    monkeypatch.setenv("OTHER", "1")
    monkeypatch.chdir("..")
    after = mobility(function).fingerprints
    assert [key for key in after if after[key] != before[key]] == [
        "the working directory",
        "the environment variable SHARD",
    ]


@pytest.mark.parametrize("make", [lambda n: [n] * 10**6, lambda n: f"/scratch/{n}", lambda n: threading.local()])
def test_what_is_borrowed_counts_as_equal(make):
    function = loaded("f = lambda x, *, plain, nested: (plain, nested)").f
    found = []
    for rank in 0, 1:
        value = make(rank)
        bound = partial(function, plain=value, nested={"table": borrow(value) if isinstance(value, str) else value})
        found += examine([Closure("f", bound, borrowed=[value])], 0.001)
    assert found[0] == found[1]
    assert found[0].obstacle == ""


def test_a_binding_counts_whatever_its_variable_holds():
    module = loaded("limit = 1\nf = partial(lambda x, *, table: table[x] > limit, table=[1])")
    expected = mobility(module.f)
    bindings = [Binding(Variable("limit", vars(module)), 1), Binding(Variable("table", module.f.keywords), [1])]
    module.limit = 2
    module.f.keywords["table"] = [2]
    assert mobility(module.f, bindings=bindings) == expected


@pytest.mark.parametrize(
    ("changer", "reader"),
    [
        ("def f(x):\n global n\n n = x\nn = 0", "g = lambda x: n"),
        ("f = SEEN.add", "alias = [SEEN]\ng = lambda x: x in alias[0]"),
        ("f = lambda x: ROWS[x].append(x)", "first = ROWS[0]\ng = lambda x: first[x]"),
        ("f = lambda x: MATRIX.fill(x)", "row = MATRIX[1]\ng = lambda x: row[x]"),
        ("f = SEEN.add", "lent = borrow(SEEN)\ng = lambda x: x in lent"),
        ("f = lambda x: SEEN.add(ctx.rank)", "g = lambda x: x in SEEN"),
    ],
)
def test_a_function_stays_if_another_changes_what_it_reads(changer, reader):
    module = loaded(f"{changer}\n{reader}\nh = lambda x: NUMBERS[x]")
    _, reading, apart = examine([Closure(name, vars(module)[name]) for name in "fgh"], 1)
    assert reading.obstacle.endswith("which f changes")
    assert apart.obstacle == ""


@pytest.mark.parametrize(
    "value",
    [
        "dict.fromkeys(range(10**6))",
        "set(range(10**6))",
        "[[0] * 1000] * 10**4",
        "[object] * 10**5",
        "np.zeros(10**9, np.uint8)",
    ],
)
def test_huge_values_are_not_looked_at(value):
    closures = [Closure("f", loaded(f"table = {value}\nf = lambda x: table[x]").f)]
    examine(closures, 0.01)
    start = time.thread_time()
    assert examine(closures, 0.01) is None
    assert time.thread_time() - start < 0.05


def test_an_exception_is_an_obstacle():
    function = loaded("class Odd(list):\n def __len__(self):\n  raise KeyError\nodd = Odd()\nf = lambda x: odd").f
    assert examine([Closure("f", function)], 1)[0].obstacle


def test_another_thread_may_be_in_a_call():
    module = loaded("""
memo = {}
entered, released = threading.Lock(), threading.Lock()
def f(x):
    if x not in memo:
        memo[x] = x * NUMBERS[0]
    entered.release()
    with released:
        return memo[x]
""")
    before = mobility(module.f)
    module.entered.acquire()
    with module.released:
        caller = threading.Thread(target=module.f, args=[1])
        caller.start()
        with module.entered:
            during = mobility(module.f)
    caller.join()
    assert during == before
    assert during.obstacle == ""


@pytest.mark.parametrize(
    ("may_move", "body"),
    [
        (True, "some = FRAME[FRAME.a > x]; some['b'] = 1; some.loc[5, 'a'] = 2"),
        (True, "row = FRAME.loc[x]; row['a'] = 2; size = FRAME.size; size += 1"),
        (True, "FRAME.set_index('a'), FRAME.a.add(1), FRAME.groupby('a').size()"),
        (False, "FRAME.loc[x, 'a'] = 1"),
        (False, "FRAME['b'] = x"),
        (False, "FRAME.dropna(inplace=True)"),
    ],
)
def test_a_data_frame_may_be_read_but_not_changed(may_move, body):
    function = loaded(f"import pandas\nFRAME = pandas.DataFrame({{'a': range(9)}})\ndef f(x):\n {body}").f
    before = mobility(function)
    assert (before.obstacle == "") == may_move
    if may_move:
        function(3)
        assert mobility(function) == before


def test_ready_made_reducers_may_move():
    for reducer in reducers.sum, reducers.mean, reducers.count, reducers.quantile(0.5):
        assert mobility(reducer.signature.function).obstacle == ""
    assert differing(reducers.quantile(0.5).signature.function, reducers.quantile(0.9).signature.function)


@pytest.mark.parametrize(
    "app", ["components", "dedup", "graphs", "index", "kmeans", "pagerank", "returns", "wordcount"]
)
def test_the_functions_of_the_apps_may_move(app):
    module = importlib.import_module(f"apps.{app}")
    functions = [value for name, value in vars(module).items() if isinstance(value, Function) and name != "main"]
    for function in functions:
        parameters = function.signature.python.parameters.values()
        side_inputs = {each.name: np.ones((2, 2)) for each in parameters if each.kind is each.KEYWORD_ONLY}
        side_inputs.pop("changes", None)
        assert mobility(partial(function.signature.function, **side_inputs)).obstacle == ""
