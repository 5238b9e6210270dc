"""Short random functions, each on one theme, with changes to what they read from outside.

They use the grammar of `random_programs`. Each declares only what it uses, so it compiles in a fraction of the time.
"""

import random
import re
from typing import NamedTuple

from harness.random_programs import DEFINITIONS, PARAMETERS, START, Writer, options

OBJECTS = """
class Settings:
    limit, suffix = 5, "y"
    def over(self, n): return n > self.limit
    @property
    def half(self): return self.limit // 2

class Strict(Settings):
    limit = 2

@dataclass
class Tax:
    percent: int
    rate = 0
    def on(self, n): return n % 100 * self.rate + self.percent

@dataclass
class Derived(Tax):
    def __post_init__(self): self.rate = self.percent + 1

def thrice(a, b=2):
    return a * 3

def careful(items):
    for item in items:
        try:
            yield item
        except:
            COUNT.add()
            return

def checked(n):
    if n % 3 == 1:
        raise ValueError(n)
    return n

def noted(n):
    LAST[0] = n % 100
    return True

SETTINGS, STRICT, TAX, DERIVED, LAST = Settings(), Strict(), Tax(3), Derived(4), [0]
ARRAY, LONG, LARGE = np.arange(6), list(range(4200)), dict.fromkeys(range(4200), 1)
"""
_CHANGES = {
    "SETTINGS": "SETTINGS.limit = 1; SETTINGS.suffix = 'é'; Settings.limit = 9; SETTINGS.__class__ = Strict",
    "STRICT": "STRICT.limit = 0; Strict.suffix = ''; Settings.suffix = 'z'; Strict.half = 7",
    "TAX": "TAX.percent = 8; TAX.rate = 2; Tax.rate = 5",
    "DERIVED": "DERIVED.rate = 0; DERIVED.percent = 1",
    "ARRAY": "ARRAY[1] = 50; ARRAY.shape = (-1, 1); ARRAY.dtype = np.int32; ARRAY.resize(9, refcheck=False)",
    "LONG": "LONG[1] = -1; LONG.reverse()",
    "LARGE": "LARGE[0] = LARGE[1] = 6; LARGE[-1] = LARGE.pop(1, 0)",
    "LIMIT": "LIMIT = 0; LIMIT = True",
    "NAMES": "NAMES.add(''); NAMES.discard('a')",
    "RATES": "RATES[1] = 9.0; RATES.clear()",
    "twice": "twice.__defaults__ = (5,); twice.__code__ = thrice.__code__",
}


class Theme(NamedTuple):
    forms: dict[str, str]
    """Expressions that fill most holes of their type, in place of the usual ones."""
    statements: str
    """In these, § starts a new line."""
    start: str = ""


THEMES = {
    "text": Theme(
        {"S": "s.lower(); t.upper(); @s; (S + S); (S[:-1] + 'x'); (@s[:-3] + 'y'); (@s[: I % 9] + S); S[1:]; str(I)"},
        "@s = S; @s += S; s1 = s0[:-1] + S; s1 = s0[:-2] + 'y'; @w.append(S); @s, @s = S, S",
        "s0 = s.lower()",
    ),
    "objects": Theme(
        {
            "I": "SETTINGS.limit; STRICT.limit; STRICT.half; TAX.on(I); DERIVED.on(I); DERIVED.rate; Tax(I).on(I)",
            "S": "SETTINGS.suffix; (S + STRICT.suffix)",
            "B": "SETTINGS.over(I); STRICT.over(I); (Tax(I) == TAX)",
        },
        "@i = I; @i += I; @s = S; @b = B",
    ),
    "outside": Theme(
        {"I": "LONG[I % 3]; LARGE.get(I, 0); len(ARRAY); int(ARRAY[I % 3]); twice(I); LIMIT", "B": "(I in LARGE)"},
        "@i = I; @i += I; @b = B; @f = F",
    ),
    "aliases": Theme(
        {"L": "@l; @l; ns; @l[:]; (@l + [I]); (@l * 2); rows[I % 2]", "I": "len(@l); @l.count(I); sum(@l); len(@d)"},
        """@l = L; @l += L; @l *= 2; @l.append(I); @l.sort(key=lambda k: (@l.count(k), I)); @l[1:] = L; del @l[:1]
        l0.sort(key=l0.count); rows[I % 2] = L; rows[0].append(I); @d = @d; @d[S] = I; @z = @z; @z |= Z; @z -= Z""",
        "l0 = l1 = ns; rows = [l0, [i]]",
    ),
    "iterators": Theme(
        {
            "I": "sum(it); next(it, 0); max(it, default=0); next(lazy, 0); sum(lazy); next(careful(L), 0); sum(values)",
            "L": "list(it); list(lazy); [a + b for a, b in zip(it, it)]; list(itertools.islice(careful(it), 2))",
            "B": "(I in it); any(it); all(careful(L)); any(lazy)",
        },
        "@i = I; @i += I; @l = L; @b = B; ns.append(I); d1[S] = I; d1[s] = sum(values) if B else 0",
        "it = iter(ns); lazy = (k + i0 for k in ns); values = (k for k in d1.values())",
    ),
    "odd records": Theme(
        {
            "I": "LAST[0]; (LAST[0] + I); checked(I); I * 2**61 % 7; int(S or '0'); int(round(I / 3, ndigits=O and 1))",
            "B": "(ARRAY[0] != O); (getattr(SETTINGS, 'none', O) is None); (sorted([O]) != [])",
        },
        """@i = I; COUNT.add(I % 5); i % 3 or getattr(TAX, 'none', None) or noted(I)
        i % 2 and ARRAY[0] != None and noted(j)
        try: @i = I§except ValueError: COUNT.add(); try: assert i % 3, noted(I)§except AssertionError: pass""",
        "i1 = LAST[0]",
    ),
}
_RESULTS = {
    "i": ("int", "{}"),
    "f": ("float", "{}"),
    "s": ("str", "{}"),
    "b": ("bool", "bool({})"),
    "o": ("int | None", "{}"),
    "n": ("float", "{}"),
    "l": ("list[int]", "{}"),
    "w": ("list[str]", "{}"),
    "d": ("int", "len({})"),
    "z": ("int", "sum({})"),
}


class ShortProgram(NamedTuple):
    source: str
    """It defines `f`, which takes one tuple."""
    fields: list[str]
    """The types in that tuple."""
    gives: str
    changes: list[str]


def _names_in(lines):
    return set(re.findall(r"\w+", "\n".join(lines)))


def _with_what_they_use(lines, declarations):
    """The lines, after those declarations whose variables they need."""
    for declaration in reversed(declarations):
        if _names_in([declaration.rpartition(" = ")[0]]) & _names_in(lines):
            lines = [declaration, *lines]
    return lines


def short_program(seed):
    chance = random.Random(seed)
    theme = list(THEMES.values())[seed % len(THEMES)]
    writer = Writer(seed, theme.forms)
    lines = [line for _ in range(chance.randint(1, 3)) for line in writer.filled(theme.statements, 1).split("§")]
    if chance.random() < 0.25:
        lines = [writer.filled("if B:; for @i in L[:3]:", 0), *(f"    {line}" for line in lines)]
    start = options(theme.start) if theme.start else []
    lines = _with_what_they_use(lines, start) if len(start) > 1 else [*start, *lines]
    variables = sorted(name for name in _names_in(lines) if re.fullmatch("[a-z][01]", name))
    lines = _with_what_they_use(lines, options(START))
    parameters = [name for name in PARAMETERS if name in _names_in(lines)] or ["i"]
    results = [_RESULTS[name[0]][1].format(name) for name in variables]
    lines = [f"{', '.join(parameters)}, = row", *lines, f"return {', '.join([*results, '0'])},"]
    changes = [change for name, text in _CHANGES.items() if name in _names_in(lines) for change in options(text)]
    return ShortProgram(
        source=f"{DEFINITIONS}{OBJECTS}\ndef f(row):\n" + "".join(f"    {line}\n" for line in lines),
        fields=[PARAMETERS[name] for name in parameters],
        gives=f"tuple[{', '.join([*(_RESULTS[name[0]][0] for name in variables), 'int'])}]",
        changes=chance.sample(changes, min(2, len(changes))),
    )
