"""The corners of Python in which a shortcut would show: side effects of fallback rows, generators, and errors."""

import decimal

import numpy as np
import pytest
from harness.compiling import same_in_both_tiers

DEFINITIONS = """
import types
LAST, ARRAY, SPACE = [0], np.zeros(1, int), types.SimpleNamespace()

class Letter(enum.StrEnum):
    A = "a"

class Noted(Exception):
    def __init__(self, a): LAST[0] = a

def note(a):
    LAST[0] = a
    return a

def checked(a):
    if a % 3 == 1:
        raise ValueError(f"{a} is bad")
    return a

def careful(items, caught=BaseException):
    for item in items:
        try:
            yield item
        except caught:
            COUNT.add()
            return

def bare(items):
    try:
        yield from items
    except:
        COUNT.add(10)
"""
SIDE_EFFECTS = [
    "if a % 3 == 1 and ARRAY[0] != None: LAST[0] = a",
    "if a % 3 == 1 and getattr(SPACE, 'x', None) is None: ARRAY[0] = a",
    "if a % 3 == 1 and ''.join([Letter.A]): note(a)",
    "if a % 3 == 1 and sorted([None]): note(a)",
    "if a % 3 == 1 and len(ARRAY[None, 0]): note(a)",
    "if a % 3 == 1 and list(itertools.islice([a], None)): note(a)",
    "if a % 3 == 1 and list(itertools.accumulate([a, a], None)): note(a)",
    "if a % 3 == 1 and not collections.Counter(None): note(a)",
    "for x, y, z in itertools.combinations(range(a % 4), 3): note(a)",
    "if a % 3 == 1 and re.split('(x)|,', 'a,b')[1] is None: note(a)",
    "if a % 3 == 1 and isinstance(re.findall('(a)(b)', 'ab')[0], tuple): note(a)",
    "try:\n        if a % 3 == 1: raise ValueError(note(a))\n    except ValueError: pass",
    "try:\n        if a % 3 == 1: raise Noted(a)\n    except Noted: pass",
    "try: assert a % 3 != 1, note(a)\n    except AssertionError: pass",
    "try: checked(a)\n    except (note(a), ValueError)[1]: pass",
    "l = [0]\n    try:\n        if a: l = LAST; checked(a); l = [0]\n    except ValueError: l[0] = a",
    "ok = True\n    try:\n        if a: ok = False; checked(a); ok = True\n    except ValueError: ok or note(a)",
]


@pytest.mark.parametrize("statement", SIDE_EFFECTS)
def test_later_records_see_the_side_effect_of_one_that_was_given_up(statement):
    source = f"{DEFINITIONS}\ndef f(a):\n    {statement}\n    return LAST[0] + int(ARRAY[0])"
    same_in_both_tiers(source, "int", "int", list(range(9)))


def test_fallback_rows_wait_for_the_end_of_a_run_if_they_can_have_no_side_effect():
    body = "b = ''\n    try: b = a * (a % 3 // 2 * 2**62) > 0\n    except ValueError: return len(b)\n    return b"
    stats = same_in_both_tiers(f"{DEFINITIONS}\ndef f(a):\n    {body}", "int", "int", list(range(900)))
    assert (stats.reason, stats.interpreted_records) == (None, 300)


def test_code_is_dropped_if_its_runs_end_at_many_fallback_rows():
    source = f"{DEFINITIONS}\nf = lambda a: len(''.join([Letter.A])) if a % 9 == 0 else 0"
    assert "many records need the interpreter" in same_in_both_tiers(source, "int", "int", list(range(900))).reason


COMPILED = [
    "return next(bare([a, 2]))",
    "return sum(bare([a, 2])) + any(careful([a]))",
    "return next(careful([a], (KeyError, GeneratorExit))) + next(careful([a], Exception))",
    "for b in bare(range(3)):\n        if b == a: break\n    return b",
    "d = {1: 1}; g = (k for k in d.values()); d[a] = 2; return sum(g)",
    "d = {1: 1}; g = enumerate(d if a % 2 else [1]); d[a] = 2; return len(list(g))",
    "d = {1: 1}; g = zip(d.items(), [1, 2]); d[a] = 2; return len(list(g))",
    "g = (k for k in ([a] if a else None)); return 1",
    "return sorted([1, 2], reverse=a << 30)[0]",
    "l = [1, 1, a]; l.sort(key=l.count); return l[0]",
    "l = [3, 1, a]; l.sort(key=lambda k: (k == 2 and l.append(0), k)[1]); return l[0]",
    "l = [3, 1, a]; l.sort(key=lambda k: (k == 2 and (l.append(0), l.pop()), k)[1]); l.append(7); return sum(l)",
    "return round(a / 3, ndigits=a or None)",
    "return sum([a], start=0.5 if a else 1)",
    "return len(set.copy([a] if a % 2 else {a}))",
    "return operator.delitem([a], 0) or operator.delitem({a: a}, a) or -1",
    "return len(repr(datetime(2020, 1, 1).replace(fold=a % 2)))",
]
ANY_TIER = [
    "g = (k for k in a); return 1",
    "g = map(abs, Noted); return 1",
    "return round(a / 3, ndigits=1.0)",
    "return len('a b'.split(maxsplit=1.0))",
    "return len(sum([], start=b''))",
    "return min({(b % 2 + a % 2 * (b == 0), None if b == 3 else b) for b in (0, 1, 2, 3, 5)})[0]",
    "COUNT.add(n=1.0); return 1",
    "return float(sorted([SINGLE, 0.1])[1])",
    "return float(sorted([2**24 + 1, SINGLE * 0 + 2**24])[0])",
]


@pytest.mark.parametrize("body", COMPILED + ANY_TIER)
def test_a_function_gives_what_python_gives(body):
    source = f"{DEFINITIONS}\nSINGLE = np.float32(0.1)\ndef f(a):\n    {body}"
    stats = same_in_both_tiers(source, "int", "float", list(range(4)))
    assert stats.reason is None or body in ANY_TIER


def test_an_underflow_is_an_error_if_numpy_is_told_so():
    with np.errstate(under="raise"):
        same_in_both_tiers("TINY = np.float64(1e-300)\nf = lambda a: TINY * a", "float", "float", [1.0, 1e-300])


CAUGHT = [
    "try: return sum(b // (a - 1) for b in careful([1, 2], ArithmeticError))\n    except ArithmeticError: return -1",
    "try:\n        for b in careful([1, 2], Exception): checked(a)\n    except ValueError: return -1\n    return 1",
    "g = (checked(b) for b in [a])\n    try: COUNT.add()\n    except ValueError: return -1\n    return sum(g)",
    "l = [3, a]\n    try: l.sort(key=checked)\n    except ValueError: pass\n    return len(l)",
    "try: return sum(next(iter([1][a:])) for _ in 'x')\n    except StopIteration: return -1",
    "try: x, y = (COUNT.add() or 1 // (3-b) for b in range(a))\n    except ValueError: x = 9\n    return x",
    "try: return len(Letter('ab'[a % 2]).value)\n    except KeyError: return -1",
    "try: return ARRAY[0] / a\n    except ZeroDivisionError: return -1",
    "c = collections.Counter([1])\n    try: del c[a]\n    except KeyError: return -1\n    return len(c)",
    "try: return checked(a)\n    except ValueError as error: return len(str(error))",
    "try: raise ValueError('x' + a)\n    except ValueError: return -1",
    "try: return checked(a)\n    except ValueError: COUNT.add(); raise",
    "try: return checked(a)\n    except ValueError: return checked(a + 3)\n    except Exception: return -1",
    "try: return date(2020, 1, 2**40 * a).day\n    except ValueError: return -1",
    "try: return {1: 1}.popitem()[0] + {}.popitem()[0]\n    except IndexError: return -1",
    "q = collections.deque([1, 2]); g = (b for b in q); a and q.append(a); return sum(g)",
    "q = collections.deque([1, 2]); q.extend(q if a else [1]); return len(q)",
]


@pytest.mark.parametrize("body", CAUGHT)
def test_an_exception_comes_to_the_clause_that_python_finds(body):
    assert same_in_both_tiers(f"{DEFINITIONS}\ndef f(a):\n    {body}", "int", "float", list(range(5))).reason is None


@pytest.mark.parametrize(
    "change",
    ["context.prec = 3", "context.rounding = 'ROUND_UP'", "context.rounding = 'ROUND_FLOOR'", "context.Emax = 1",
     "context.traps[decimal.Inexact] = True"],
)  # fmt: skip
def test_a_decimal_context_that_changes_between_steps_is_heeded(change):
    source = "def f(a):\n    return str(round(Decimal(a) * Decimal('12.345'), 1)) + str(Decimal(a) - a)"
    with decimal.localcontext():
        changes = [f"context = decimal.getcontext(); {change}"]
        same_in_both_tiers(source, "int", "str", [0, 1, -7, 99], changes)
