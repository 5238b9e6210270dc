"""What data jobs do compiles, keeps every record that Python has a result for, and gives that result."""

import ast
import itertools
from decimal import Decimal

import numpy as np
import pytest
from harness import mostly_full
from harness.compiling import SAMPLES, differences, module

DEFINITIONS = r"""
from collections import Counter, defaultdict, deque
from urllib.parse import *

Money, Wide = Annotated[Decimal, Digits(15, 2)], Annotated[Decimal, Digits(38, 6)]
M64, P61, CENT, RATES = 2**64 - 1, 2**61 - 1, Decimal("0.01"), {"a": Decimal("0.19"), "": Decimal("7E-2")}
SEEDS = [2**64 - 59, 5, 2**63]
PAIR = re.compile(r"(?P<key>\w+)(?:([=,]) ?(?P<value>\w*))?")
PATTERNS = [re.compile(each, re.I) for each in ["a(b)?", r"(\d+)", r"(?P<twice>.)\1", *"bcdefghij"]]
SWAP, ACCENTS = str.maketrans("ab,", "ba;", " "), str.maketrans({"é": "e", "ß": "ss", "a": None})

class Point(NamedTuple):
    x: int
    y: int = 5

class Bad(ValueError):
    pass

def total(first, *others):
    return first + sum(others)

def checked(text):
    if not text:
        raise Bad(f"{text!r} is empty")
    return len(text)

def rotated(x, r):
    return (x << r | x >> 64 - r) & M64
"""
PARAMETERS = {
    "i": ("int", SAMPLES["int"]),
    "k": ("int", [0, 1, 3, 32]),
    "u": ("np.uint64", list(map(np.uint64, [0, 9, 2**63, 2**64 - 1]))),
    "x": ("float", [0.25, 1.5, 2.5, 1e10]),
    "s": ("str", [*SAMPLES["str"], "k=v, é=1 x", "aé" * 99, "abab" * 40]),
    "t": ("str", ["", "a", "é", "ab", "(a)|b"]),
    "b": ("bytes", SAMPLES["bytes"]),
    "a": ("Money", list(map(Decimal, ["0.00", "0.05", "-0.01", "2.50", "-19.99", "9999999.99"]))),
    "ds": ("list[Money]", [[], [Decimal("1.10")], list(map(Decimal, ["2.00", "-0.35", "2.00", "10.05"]))]),
    "ns": ("list[int]", [[], [4], [3, 1], [2001, 2, 28], [5, 5, -1, 8, 0, 16, 24], list(range(70))]),
    "day": ("str", ["2024-02-29", "2023-02-29", "0001-01-01", "20240229", "2024-02-29T23:59:58", "", "2024-2-9",
                    "2024-02-29 01:02:03.25", "2024-02-29 01:02", "2024-02-29T24:00:01", "2024-02-29T01:02:60"]),
    "url": ("str", ["", "https://Me:pw@A.org:80/p%20q;r?x=1&y=%C3%A9&x=2#top", "/a b", "http://[bad", "//h:x"]),
    "doc": ("str", ['{"id": 7, "text": "A é b", "tags": ["x", "y"], "price": 2.5, "user": {"age": 3}}', "{", "[1]",
                    '{"id": -1, "text": "", "tags": [], "price": 3, "user": null}', "{}"]),
    "d": ("dict[str, int]", [{}, {"a": 1}, {"é": -2, "b": 5, "a": 0}]),
    "nested": ("dict[int, list[Point]] | None", [None, {}, {1: [], 2: [(1, 2), (3, 4)]}]),
    "dicts": ("list[dict[str, int]]", [[], [{"a": 1}, {}, {"b": 2, "a": -1}]]),
    "e": ("set[str]", [set(), {"a"}, set("abcdefg")]),
}  # fmt: skip
EXPRESSIONS = {
    "Money": """
        a; sum(ds); max(ds, default=a); min(a, CENT); round(a * a / 7, 2); i % 100; (a / 3 * 2).quantize(CENT)
        sum(d * RATES[t] for d in ds).quantize(CENT, rounding=decimal.ROUND_HALF_UP); Decimal(k) / 4; sum(set(ds))
        (Decimal(s) if s.isdigit() else -a); sorted(ds, reverse=True)[0]; a // 2 + a % 2; Decimal(str(x))
    """,
    "Wide": """
        a; a * a * (1 - a); a**2; (Decimal(1) / 3 * a).quantize(CENT); k; Decimal(x)
        json.loads(doc[:-1] + ', "tax": 0.10}', parse_float=Decimal)["tax"] * a
    """,
    "np.uint64": """
        u; i & M64; rotated(int(u), 31); rotated(i & M64, k); int(u) * 0x9E3779B97F4A7C15 % 2**64; u ^ u >> np.uint64(7)
        min((seed * i + 5) % (M64 - 58) for seed in SEEDS); (k << 32 | 7) << 26; np.uint64(i * i & M64); u % 10
        xxhash.xxh64(b, seed=k).intdigest(); xxhash.xxh3_64_intdigest(b, k)
        int.from_bytes(hashlib.sha1(b).digest()[:8]); int(hashlib.md5(b).hexdigest()[:16], 16)
        max({int(u), 5, M64 - k}); (i << 2 | 3) & (1 << 2 * k) - 1
    """,
    "int": """
        i * i * i % P61; (i + i) // 2; i * i >> 64; i**2 % 1009; pow(i, 5, P61); (i * P61 + 1) % -7
        (i & M64).bit_count(); int(hashlib.sha256(b).hexdigest(), 16) % 1000; int(str(i) * 2 if i > 0 else "1") % 97
        zlib.crc32(b, k); zlib.adler32(b); xxhash.xxh32_intdigest(b); xxhash.xxh128(b).intdigest() >> 70; hash(s)
        hash((s, i)); int.from_bytes(b, "little"); int.from_bytes(b, "big", signed=True); int(a); round(a); math.ceil(a)
        s.find(t, k); s.find(t, -k, 9); s.rfind(t); s.index("a", k); s.count("a", k, 50)
        sum(ord(s[n]) for n in range(len(s))); total(*ns); total(1, 2, *ns); max(*ns, k); max(*ns); Point(*ns).y
        math.gcd(*ns); sum(itertools.chain(*[ns, ns])); len(range(*ns)); date(*ns).toordinal()
        sum(n for _, n in zip(s, range(10**15))); d.get(t, -1) + len(d)
        sum(p.x for ps in nested.values() for p in ps) if nested else 0; len(e & set(s)); int(np.floor(np.sqrt(k)))
        np.maximum(i, k); np.abs(k - 9); np.int32(k) << 2; np.clip(i, 0, 9); unicodedata.digit(t[:1] or "7", -1)
        json.loads(doc)["id"] * 2; len(json.loads(doc).get("tags", []))
        (json.loads(doc).get("user") or {}).get("age", 0)
    """,
    "float": """
        float(a); float(a / 7); float(s); (i & M64) / 2**64; (i & M64) * 0.5; int(u) / M64; np.log(x); np.exp(-x)
        np.sqrt(x); np.float32(x); np.round(x, 1); np.ceil(x) + np.log1p(k); math.hypot(*ns); json.loads(doc)["price"]
        sum(json.loads(doc)[name] for name in ("id", "price")); float(json.loads(doc)["id"]) / 2
    """,
    "bool": """
        a > k; a == Decimal("2.5"); a < x; bool(a); a in ds; a.is_zero(); (i & M64) < 0.5 * 2**64; np.isnan(x)
        t in "aeé"; bool(re.search(t, s)); any(p.search(s) for p in PATTERNS); PAIR.match(s) is None; s.isupper()
        s.islower(); s.startswith(t, k); t in e; isinstance(d, dict); json.loads(doc)["user"] is None
        "x" in json.loads(doc)["tags"]; isinstance(json.loads(doc), dict); json.loads(doc)["text"] in RATES
        deque(ns) == deque(ns[:3])
    """,
    "str": r"""
        str(a * a); f"{a} {a:>9.1f} {-a!r}"; str(a / 3); str(i * 2**64 >> 3); f"{i & M64:016x}"; str(u); chr(k + 100)
        hashlib.sha512(b).hexdigest(); hashlib.new("sha3_256", b).hexdigest()
        hashlib.md5(usedforsecurity=False).hexdigest()
        hashlib.blake2b(b, digest_size=8, salt=t.encode("utf-8")).hexdigest(); xxhash.xxh32(b, k).hexdigest(); b.hex()
        xxhash.xxh3_128_hexdigest(b); base64.b64encode(zlib.compress(b)).decode(); html.escape(s); s[::-1]
        s[k : k + 70]; s.translate(SWAP); s.translate(ACCENTS); s.translate(str.maketrans("", "", string.punctuation))
        s.translate(str.maketrans(t, t.upper())); b.translate(bytes.maketrans(b"a", b"b"), b",").hex()
        "{}-{}".format(*ns); PAIR.sub(r"\g<value>\2<\1>", s); PAIR.sub(r"\n\1", s, 1); re.sub(r"\s*", t, s)
        re.sub("A|$", "-", s, flags=re.I | re.M); PAIR.sub(lambda m: m["key"].upper(), s)
        PAIR.sub(json.loads(doc)["text"], s)
        re.subn(t, "x", s, count=2)[0]; re.sub(rb"[^a]", b"", b).decode(); unicodedata.normalize("NFKD", s)
        unicodedata.name(s[0], "?"); unicodedata.category(s[-1]); quote_plus(s, safe=","); unquote(url)
        urljoin("http://a.org/b/c", url); urlsplit(url)._replace(query="").geturl(); urlencode({"q": s, "n": k})
        urlunparse(urlparse(url)); json.dumps({"s": s, "ns": ns, "pair": (x, None)}, sort_keys=True)
        json.dumps(a, default=str); json.dumps(d); json.loads(doc)["text"].lower(); "+".join(json.loads(doc)["tags"])
        f"{json.loads(doc)['price']:.1f}"; str(date.fromisoformat(day)); datetime.fromisoformat(day).isoformat()
        str(datetime.strptime(day, "%Y-%m-%d")); str(datetime.strptime(day, "%Y-%m-%d %H:%M:%S"))
        f"{datetime(2000, k, 29, k) + timedelta(k, hours=-k)}"
    """,
    "list[str]": r"""
        re.findall(r"\w*", s); re.findall(r"(a)?b", s); ["/".join(each) for each in PAIR.findall(s)]; re.split(r"\b", s)
        re.split(r"[, ]+", s, maxsplit=k); re.findall(re.escape(t), s); json.loads(doc)["tags"]; sorted(json.loads(doc))
        [word for tag in json.loads(doc)["tags"] for word in re.findall(".", tag)]; parse_qs(urlparse(url).query)["x"]
        [key for key, value in json.loads(doc).items() if value]; [v for _, v in parse_qsl(url)]; list(e); list(d)
    """,
    "list[str | None]": """
        PAIR.split(s); list(PAIR.match(s).groups()); list(PAIR.search(s, k, 30).group(0, "value", 2))
        [m.lastgroup for p in PATTERNS if (m := p.search(s))]; [m[k] for m in PAIR.finditer(s)]
        [urlparse(url).hostname, urlparse(url).username]
    """,
    "list[int]": """
        [at for m in PAIR.finditer(s) for at in m.span("value")]; list(deque(ns, k)); [*reversed(deque(ns))]
        [sum(column) for column in zip(*[ns, ns[1:]])]; [len(column) for column in zip(*[(1, "a"), (k, t)])]
    """,
    "tuple[int, ...]": "(k, *ns); (*ns, *ns)",
    "dict[str, int]": "d; Counter(s); {**d, t: k}; {key: n * 2 for key, n in d.items()}; json.loads(doc)['user']",
    "dict[str, str | None]": "PAIR.search(s).groupdict(); PATTERNS[k].search(s).groupdict('')",
    "dict[int, list[Point]] | None": "nested; {k: [Point(n) for n in ns]}",
    "frozenset[str]": "set(s); e | {t}",
}  # fmt: skip
BODIES = {
    "int": [
        "try: return int(s)\nexcept ValueError: return -1",
        "try: return d[t] // k\nexcept KeyError: return -1\nexcept ArithmeticError: return -2",
        "try: n = ns[k]\nexcept (IndexError, KeyError): n = 0\nelse: n += 1\nreturn n",
        "try: key, value = s.split(',')\nexcept ValueError: return 0\nreturn len(key)",
        "try: n, m = map(int, s.split(','))\nexcept ValueError: return 0\nreturn n",
        "try: return sum([int(float(part)) for part in s.split()])\nexcept Exception: return 0",
        "try: return checked(s)\nexcept Bad: return -1",
        "try:\n    try: return checked(s) + s.index('a')\n    except Bad: return -1\nexcept ValueError: return -2",
        "try: return PAIR.match(s).end()\nexcept AttributeError: return -1",
        "try: return json.loads(doc)['user']['age']\nexcept (json.JSONDecodeError, KeyError, TypeError): return -1",
        "try: return date.fromisoformat(day).year\nexcept ValueError: return 0",
        "try: return int(Decimal(t) / k)\nexcept (decimal.InvalidOperation, ZeroDivisionError): return 0",
        "try: return len(b.decode())\nexcept UnicodeDecodeError: return -1",
        "try: return urlparse(url).port or 0\nexcept ValueError: return -1",
        "try: return max(ns) + next(iter(ns[1:]))\nexcept ValueError: return -1\nexcept StopIteration: return -2",
        "n = 0\nfor part in s.split():\n    try: n += int(part)\n    except: continue\nreturn n",
        "h = hashlib.sha256()\nfor part in s.split(): h.update(part.encode())\nreturn h.digest()[0]",
        "f = r = 0\nfor c in s * 3:\n    f = (f << 2 | ord(c) & 3) & M64\n    r = r >> 2 | 3 - ord(c) % 4 << 62\n"
        "return min(f, r) % P61",
        "return sum(1 << n for n in range(64) if i >> n % 7 & 1) >> 1",
        "return struct.unpack('<IQ', hashlib.sha1(b).digest()[:12])[k % 2] % 1000",
        "counts = Counter()\nfor each in dicts: counts.update(each)\nreturn len(counts + Counter(d)) + counts['a']",
        "return len(set().union(*[set(each) for each in dicts])) + len(set.intersection(*[e, set(t)]))",
        "return sorted(nested.items())[-1][0] + int(math.sqrt(abs(a))) + len(dict(json.loads(doc)))",
        "h = 5381\nfor letter in s:\n    h = h * 33 + ord(letter)\n    if k: h ^= k\n    h &= M64\nreturn h >> 1",
        "state = i\nfor _ in range(k): state = (state * (2**125 + 9) + 1) % 2**128\nreturn state >> 70",
        "counts = defaultdict(lambda: defaultdict(lambda: 1))\nfor c in s: counts[c][t] += 1\nreturn counts['a'][t]",
        "d[t] = k\ndel d[t]\ne.add(t)\nreturn sum(d.values()) + len(e)",
        "row = json.loads(doc)\nrow['id'] += k\nrow['tags'].append(t)\nreturn len(json.dumps(row))",
        "totals = {}\nfor each in ds: totals[each * 2] = totals.get(each + each, 0) + 1\nreturn len(totals)",
        "names, numbers = zip(*[(t, n) for n in [k, *ns]])\nreturn len(''.join(names)) + sum(numbers)",
    ],
    "list[int]": [
        "q = deque(maxlen=k)\nfor n in ns: q.append(n) if n % 3 else q.appendleft(n)\nq.rotate(k - 5)\nreturn list(q)",
        "q = deque(ns)\nout = []\nwhile q and len(out) < 500:\n    out.append(q.popleft())\n"
        "    if out[-1] % 2: q.extend([out[-1] // 2] * 2)\nreturn out",
        "for n in range(k * 9):\n    ns.insert(0, n)\n    ns.append(ns.pop(0) + 1)\n    ns.pop(0)\nreturn ns",
        "table = dict.fromkeys(ns, 0)\nfor n in range(k * 9):\n    table[n] = table[n + 1] = n\n    table.popitem()\n"
        "return [*table, *[table.get(n, -1) for n in range(99)]]",
    ],
}
CASES = [
    (gives, f"return {each.strip()}")
    for gives, text in EXPRESSIONS.items()
    for each in text.replace("\n", ";").split(";")
    if each.strip()
]
CASES += [(gives, body) for gives, bodies in BODIES.items() for body in bodies]


@pytest.mark.parametrize("gives, body", mostly_full(CASES, one_in=6))
def test_a_function_is_compiled_and_keeps_its_records(gives, body):
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    names = [name for name in PARAMETERS if name in used] or ["k"]
    lines = "".join(f"\n    {line}" for line in body.split("\n"))
    scope = module(f"{DEFINITIONS}\ndef f({', '.join(names)}):{lines}")
    rows = list(itertools.product(*(PARAMETERS[name][1] for name in names)))
    takes = [eval(PARAMETERS[name][0], scope) for name in names]
    assert differences(scope["f"], takes, eval(gives, scope), rows) == []
