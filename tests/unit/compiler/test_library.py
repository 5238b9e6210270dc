"""Each builtin and operator, on every combination of edge values."""

import ast
import itertools

import pytest
from harness import mostly_full
from harness.compiling import SAMPLES, differences, module

DEFINITIONS = """
class Color(enum.Enum):
    RED = "r"
    BLUE = "b"

class Level(enum.IntEnum):
    HIGH = 9
    LOW = 1

class Point(NamedTuple):
    x: int
    y: float = 0.5

    def scaled(self, by):
        return Point(self.x * by, self.y * by)

@dataclass(frozen=True, order=True)
class Item:
    name: str
    count: int = 1

    @property
    def twice(self):
        return 2 * self.count

def clamp(value, low=0, *, high=5):
    return max(low, min(value, high))

def evens(items):
    for item in items:
        if item % 2 == 0:
            yield item

WORDS, PRICES, STEPS = {"a", "12", "日本😀x"}, {"a": 1.5, "ab": 2}, (1, 2, 4)
NESTED = {"a": [(1, "x")], "": []}
TABLE, WEIGHTS = np.arange(12, dtype=np.int32).reshape(3, 4), np.array([0.5, 2.0, -1.0])
PATTERN, LONG, CUTOFF = re.compile(r"\\w+"), tuple(range(40)), date(2020, 1, 1)
"""
PARAMETERS = {
    "i": "int", "j": "int", "x": "float", "y": "float", "s": "str", "t": "str", "p": "bool", "b": "bytes", "c": "bytes",
    "d": "date", "e": "date", "m": "datetime", "w": "timedelta", "o": "int | None", "u": "str | None",
    "ns": "list[int]", "ms": "list[int]", "xs": "list[float]", "ss": "list[str]",
}  # fmt: skip
EXPRESSIONS = {
    "int": """
        i + j; i - j; i * j; i // j; i % j; -i; ~i; abs(i); i << j % 70; i >> j; i & j | 5 ^ i; i ** (j % 5)
        p + p; +p; divmod(i, j)[1]; round(x); int(x); math.floor(x); math.ceil(x); math.trunc(x); round(i, -1)
        math.gcd(i, j); pow(i, 2, 7); i.bit_length(); i or j; i and j; o or 4; o + 1; min(i, j, 3); max(i, p)
        clamp(i, high=j); 2**63 - 1 - abs(i); len(s); int(s); s.find(t); s.index(t); s.count(t); s.rfind(t)
        len(s.split()); len(s.split(t)); ord(s[0]); len(b); b[i]; b.find(c); sum(ns); sum(ns, i); min(ns)
        max(ns, default=-1); max(ns, key=lambda n: n % 5); ns[i]; ns.index(i); ns.count(i); len(ns[i:j])
        len(range(i, j, 3)); range(5, 50, 7)[i]; sum(range(i % 20)); sum(n * n for n in ns if n % 2)
        sum(evens(ns)); math.prod(ns[:3]); next(iter(ns)); next((n for n in ns if n > 2), 0); len(set(ns))
        len({s: 1, t: 2}); STEPS[i]; LONG[i]; (i, j)[p]; d.year * 10000 + d.month * 100 + d.day; d.weekday()
        d.toordinal(); (d - e).days; m.hour + m.minute + m.second; m.year; w.days + w.seconds + w.microseconds
        Level(i).value; Level.HIGH + i; Item(s, i).twice; Point(i).scaled(2).x; TABLE[i, j]; int(TABLE[i][1]) * 2
        TABLE[1, 1] * i; TABLE.shape[1] + len(TABLE) + TABLE.size + i; sum(TABLE[i]); NESTED[s][0][0]
        collections.Counter(ss)[s]; len(set(ns) & set(ms)); len(set(ns) - set(ms)); len(set(ns) ^ set(ms))
        sum(set(ns) | set(ms)); operator.itemgetter(0)(ns); functools.reduce(operator.add, ns, 0)
        sum(map(len, ss)); sum(b); int(s, 16)
    """,
    "float": """
        x + y; x - i; x * y + x; x / y; i / j; x // y; x % y; i % x; x ** y; i ** -1; -x; abs(x); float(i)
        float(s); max(x, y); min(x, i); round(x, 2); round(x, i % 20); math.sqrt(x); math.log(x); math.log(x, y)
        math.log2(i); math.exp(x); math.sin(x); math.cos(i); math.atan2(x, y); math.hypot(x, y)
        math.copysign(x, y); math.fmod(x, y); math.pow(x, i); math.radians(x); math.log1p(x); sum(xs); sum(xs, x)
        sum([x, i, y]); sum(xs) / len(xs); max(xs); min(xs); x if p else i; x or i; PRICES.get(s, 0)
        math.fsum(xs); w.total_seconds(); WEIGHTS[i] * x; sum(a * z for a, z in zip(xs, WEIGHTS))
        float(WEIGHTS[i]) / 3; sum(ns) / 2; math.pi * x
    """,
    "bool": """
        i == x; i < x; x >= y; x != y; 0 < i <= j; not x; bool(s); s == t; s < t; s in t; b <= c; s == i
        o is None; o == i; u != s; p is True; math.isnan(x); math.isinf(x); math.isfinite(x); x.is_integer()
        math.isclose(x, y); isinstance(o, int); isinstance(x if p else i, float); s.isdigit(); s.isalpha()
        s.isalnum(); s.isspace(); s.isupper(); s.isascii(); s.startswith(t); s.endswith((t, "b")); b.startswith(c)
        i in ns; x in xs; s in ss; s in WORDS; s not in PRICES; i in (1, 2.0); s in {"a", "b"}
        i in range(2, 20, 4); i in STEPS; o in (None, 3); any(ns); all(n > 0 for n in ns); ns == ms; ns < ms
        (i, s) < (j, "b"); (x, 1) == (y, 1); set(ns) <= set(ms); set(ns) == set(ms); d < e; d <= CUTOFF
        m > datetime(2000, 1, 1); w > timedelta(hours=1); Item(s) < Item(t); Color(s[:0] + "r") is Color.RED
        Level.LOW == i; dict.fromkeys(ns) == dict.fromkeys(ms); set(ss).isdisjoint(WORDS); WEIGHTS[i] > x
    """,
    "str": """
        s + t; s * (i % 3); s[i]; s[i:]; s[:j]; s[i:j]; s[::-1]; s[i::2]; s.lower(); s.upper(); s.title()
        s.strip(); s.lstrip(t); s.rstrip(t); s.replace(t, "-"); t.join(ss); "".join(ch for ch in s if ch != "a")
        s.partition(t)[2]; s.rpartition(t)[0]; s.removeprefix(t); s.removesuffix(t); s.zfill(5); s.split(",")[i]
        max(s, t); min(ss); max(ss, key=len); u or "none"; str(i); str(x); str(p); str(o); repr(s); f"{s}:{i}"
        f"{x:.2f} {i:>5} {s!r}"; f"{o}{u}{d}"; "%s=%d" % (s, i); "{}-{}".format(i, s); chr(i); b.decode()
        d.isoformat(); m.strftime("%H:%M"); Color.RED.name + s; (Color.RED if p else Color.BLUE).value
        f"{Level.LOW if p else Level.HIGH}"; "".join(sorted(s)); PATTERN.sub("_", s); "".join(reversed(s))
        " ".join(map(str, ns)); Item(name=s).name; s.replace(t, "", 1)
    """,
    "bytes": "s.encode(); b + c; b[i:]; b.upper(); c.join(b.split(b',')); b.replace(c, b'x')",
    "list[int]": """
        sorted(ns); sorted(ns, reverse=True); sorted(ns)[:2]; sorted(ns, reverse=True)[:20]
        sorted(ns, key=lambda n: (n % 3, -n)); sorted(ns, key=lambda n: n % 3, reverse=True); ns[i:j]; ns[::-1]
        ns[i:j:-2]; ns + ms; ns[:2] * (i % 3); [*ns, i]; list(reversed(ns)); [a - z for a, z in zip(ns, ns[1:])]
        [k * n for k, n in enumerate(ns, 1)]; list(set(ns)); sorted(set(ns)); list({n % 7 for n in ns})
        list(dict.fromkeys(ns)); [n for n in ns for _ in range(n % 3)]; list(filter(None, ns))
        heapq.nlargest(3, ns); list(range(i % 9, 0, -2)); list({n % 4: n for n in ns}.values())
        [z - a for a, z in itertools.pairwise(ns)]; list(itertools.accumulate(ns)); list(itertools.chain(ns, ms))
        list(itertools.islice(ns, 2)); list(map(max, ns, ms)); list(map(sum, itertools.product(ns[:3], ms[:2])))
    """,
    "list[float]": """
        sorted(xs); sorted(xs, reverse=True)[:2]; sorted([x, y, 1]); [i, x]; [n / 2 for n in ns]
        list(WEIGHTS)[:i]
    """,
    "list[str]": """
        s.split(); s.split(t); s.split(",", 1); s.split(None, 1); s.rsplit(",", 1); s.splitlines(); list(s)
        sorted(ss); sorted(ss, key=len); list(set(ss)); sorted(WORDS | {s})
        [k for k, n in collections.Counter(ss).most_common(2)]; PATTERN.findall(s); s.lower().split()
        [k for k in PRICES if k != s]; sorted(ss, key=str.lower, reverse=p)
    """,
    "tuple[int, int]": "(bisect.bisect(ns, i), bisect.bisect_left(STEPS, i)); (bisect.bisect_left(xs, x), 0)",
    "float | None": "math.dist((x, i), [y, 2]); math.dist(xs[:3], (1, 2, 3))",
    "tuple[int, ...]": "tuple(ns); (i, j); (i,) + tuple(ns); divmod(i, 7); STEPS[i:]",
    "date": """
        d + w; d - timedelta(days=i % 999); m.date(); date(2020, i, j); d.replace(day=1); max(d, e)
        date.fromisoformat(str(d))
    """,
    "datetime": "m + w; m - w; m.replace(minute=0)",
    "timedelta": "d - e; m - datetime(2000, 1, 1); w * i; w // i; -w; abs(w) + w",
    "int | None": "o; o if o and o > i else None; max(ns, default=None); {1: 2}.get(i); o and o - 1",
    "tuple[str | None, list[int | None]]": "(u, [o, None, i]); (s or None, [])",
    "Point": "Point(i, x); (i, j); Point(y=x, x=i); Point(i)._replace(y=x)",
    "Item": "Item(s); dataclasses.replace(Item(s), count=i); min(Item(s), Item(t, 2))",
    "Level": "Level(i); Level.HIGH if p else Level.LOW; Level[s or 'LOW']",
    "Literal['a', 'ab', 3]": "s; i; 'a' if p else 3",
    "np.int8": "i; p",
    "np.uint64": "i",
    "np.float32": "x; i",
}  # fmt: skip
CASES = [
    (gives, expression.strip())
    for gives, text in EXPRESSIONS.items()
    for expression in text.replace("\n", ";").split(";")
    if expression.strip()
]


@pytest.mark.parametrize("gives, expression", mostly_full(CASES, one_in=8))
def test_an_expression_gives_what_python_gives(gives, expression):
    used = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
    names = [name for name in PARAMETERS if name in used] or ["p"]
    scope = module(f"{DEFINITIONS}\ndef f({', '.join(names)}):\n    return {expression}")
    rows = list(itertools.product(*(SAMPLES[PARAMETERS[name]] for name in names)))
    given_up = differences(scope["f"], [eval(PARAMETERS[name], scope) for name in names], eval(gives, scope), rows)
    assert len(given_up) < len(rows) * 0.7
