"""Seeded expressions on ints and on decimals, with values at the edges of what compiled code holds."""

import random
from decimal import Decimal

EDGES = [0, 1, 2**31, 2**32, 2**53, 2**61, 2**63, 2**64, 2**65, 2**127, 2**128]
MODULI = [2, 7, 1009, 2**32, 2**61 - 1, 2**63 - 25, 2**63, 2**64 - 59, 2**64, 2**89 - 1, -7]
ROUNDINGS = ["UP", "DOWN", "HALF_UP", "HALF_DOWN", "HALF_EVEN", "CEILING", "FLOOR", "05UP"]
DIGITS = [(15, 2), (9, 0), (18, 18), (28, 4), (38, 10), (38, 0), (38, 38), (5, 1)]


def edge_int(chance, below):
    """Give an int near a power of two, or any other, of either sign and smaller than `below`."""
    while True:
        size = (
            chance.choice(EDGES) + chance.randint(-2, 2)
            if chance.random() < 0.6
            else chance.getrandbits(chance.randint(1, 130))
        )
        if abs(size) < below:
            return chance.choice([size, size, -size])


def int_expression(chance, names, depth=3):
    """Give an expression on these variables, and on constants of up to 130 bits."""
    if depth == 0 or chance.random() < 0.1:
        return chance.choice(names) if chance.random() < 0.7 else f"({edge_int(chance, 2**130)})"
    a = int_expression(chance, names, depth - 1)
    b = int_expression(chance, names, chance.randrange(depth))
    count = chance.choice(
        [chance.choice([1, 2, 31, 33, 63, 64, 65]), f"({chance.choice(names)} & 63)", "K", "(len(range(K)) & 63)"]
    )
    divisor = chance.choice([chance.choice(MODULI), "P", b])
    forms = [
        *(f"{a} {sign} {b}" for sign in "++-**&|^^"),
        f"{a} << {count}",
        f"{a} >> {count}",
        f"{a} % {divisor}",
        f"{a} // {divisor}",
        f"{a} & M64",
        f"-{a}",
        f"~{a}",
        f"abs({a})",
        f"min({a}, {b})",
        f"{a} if {b} < {chance.choice(names)} else {b}",
        f"{a} ** 2",
        f"({a}).bit_length()",
        f"sorted([{a}, {b}])[0]",
        f"len({{{a}, {b}}})",
        f"divmod({a}, {divisor})[{chance.randrange(2)}]",
    ]
    return f"({chance.choice(forms)})"


def int_program(seed):
    """Give the source of `f(i, j, u)`, which takes two ints and a np.uint64 and gives text."""
    chance = random.Random(seed)
    names = ["i", "j", "v"]
    ends = ["& M64", "% P", ">> 64", "& 2**32 - 1", "% 2**128", "& (1 << 2 * K) - 1", ""]
    shown = ["str(h)", "hex(h)", "repr(h / 2**64)", "repr(float(h))", "str(h < 1e19)", "str(np.uint64(h & M64))"]
    return f"""
M64, P, K = 2**64 - 1, {chance.choice(MODULI)}, {chance.choice([1, 21, 31, 32])}
def f(i, j, u):
    v = int(u)
    h = {int_expression(chance, names)} {chance.choice(ends)}
    for n in range({chance.choice([0, 0, 3])}):
        h = {int_expression(chance, [*names, "h", "h", "n"], 2)} {chance.choice(ends)}
    return {chance.choice(shown[:2] + shown)}
"""


def edge_decimal(chance, precision, scale):
    """Give a decimal of these Digits: often with all its digits, at a tie, or as long as the context or a word."""
    digits = min(precision, chance.choice([1, 2, 3, 4, 6, 9, 14, 15, 18, 19, 20, 27, 28, 29, 38]))
    shapes = [
        0,
        10**digits - 1,
        10 ** (digits - 1),
        5 * 10 ** (digits - 1),
        *(chance.randrange(10**digits) for _ in "abc"),
    ]
    coefficient = chance.choice([*shapes, chance.randrange(10 ** (digits - 1)) * 10 + 5, 2**63 % 10**precision])
    return Decimal(f"{chance.choice('+-')}{coefficient}E-{scale}")


def decimal_expression(chance, depth=3):
    """Give an expression on the decimals a and b, a list ds of those, and the int n."""
    if depth == 0 or chance.random() < 0.1:
        constant = chance.choice(
            ["0", "-0.0", "1.175", "0.5", "1E+3", "2.50", "1E-9", "0." + "3" * 28, "9" * 28, "1E+40"]
        )
        return chance.choice(["a", "b", "a", "b", "RATE", f"Decimal('{constant}')", "Decimal(n)", "ds[0]"])
    x = decimal_expression(chance, depth - 1)
    y = decimal_expression(chance, chance.randrange(depth))
    other = chance.choice([y, y, "n", "1", "100", "(n > 0)"])
    unit = chance.choice(["Decimal('0.01')", "Decimal('1')", "Decimal('1E+2')", "Decimal('1E-12')", "b"])
    forms = [
        *(f"{x} {sign} {other}" for sign in "+-*"),
        *(f"{other} {sign} {x}" for sign in "+-*"),
        f"{x} / {other}",
        f"-{x}",
        f"+{x}",
        f"abs({x})",
        f"round({x}, {chance.choice([0, 1, 2, -1, 20, 'n % 5'])})",
        f"{x}.quantize({unit})",
        f"{x}.quantize({unit}, rounding=decimal.ROUND_{chance.choice(ROUNDINGS)})",
        f"min({x}, {y})",
        f"max(*ds, {x})",
        f"{x} if {y} {chance.choice(['<', '<=', '==', '!=', '>'])} {other} else {y}",
        f"sum(ds, {x})",
        f"sum([{x}, 3, {y}]) * RATE",
        f"sorted([{x}, {y}, *ds])[1]",
        f"Decimal(str({x}))",
        f"{{{x}: {y}}}.get({y}, a)",
        f"{x}.normalize()",
        f"{x} or {y}",
    ]
    return f"({chance.choice(forms)})"


def decimal_program(seed):
    """Give the source of `f(a, b, ds, n)`, and the annotation of its result."""
    chance = random.Random(seed)
    shown = [
        "str(x)",
        "str(x)",
        "f'{x} {x:.2f}'",
        "repr(float(x))",
        "str(int(x))",
        "str(round(x))",
        "str(math.floor(x))",
    ]
    gives, result = chance.choice(
        [("str", chance.choice(shown))] * 2 + [(f"Annotated[Decimal, Digits{chance.choice(DIGITS)}]", "x")]
    )
    body = f"x = {decimal_expression(chance, chance.randint(1, 3))}\n    return {result}"
    return f"RATE = Decimal('0.0725')\ndef f(a, b, ds, n):\n    {body}", gives
