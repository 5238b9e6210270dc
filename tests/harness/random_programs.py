"""Random functions in the subset that compiles. They are mostly well typed, so most records run without an error."""

import random
import re

PARAMETERS = {
    "i": "int", "j": "int", "x": "float", "s": "str", "t": "str", "o": "int | None", "ns": "list[int]",
    "xs": "list[float]", "ss": "list[str]",
}  # fmt: skip
GIVES = "tuple[int | None, float, str, bool, list[int]]"
DEFINITIONS = """
LIMIT, NAMES, RATES = 5, {"a", "ab", "é"}, {1: 0.5, 2: -1.0}

class Pair(NamedTuple):
    n: int
    text: str

def twice(a, b=2):
    return a * b

def upto(items, stop):
    for item in items:
        if item == stop:
            return
        yield item
"""
# A capital letter stands for an expression: I int, F float, S str, B bool, O int or None, N any number, L, X and W a
# list of ints, floats and strs, D a dict from str to int, Z a set of ints. A small letter after @ is a variable.
_LEAVES = {
    "I": "i; j; @i; @i; 0; 1; -3; 7; LIMIT; len(s)",
    "F": "x; @f; 0.1; -0.0; 2.5; 1e16",
    "S": "s; t; @s; ''; 'a'; ','; 'é '",
    "B": "@b; True; False",
    "O": "o; @o; None; 2",
    "N": "@n; i; x",
    "L": "ns; @l; @l; [1, 2]",
    "X": "xs; [0.1, x]",
    "W": "ss; @w",
    "D": "@d",
    "Z": "@z",
}
_FORMS = {
    "I": """(I + I); (I - I); (I * I); (I // (I or 3)); (I % (I or 5)); (-I); abs(I); (I & I); (I ^ I); (I >> 2)
        min(I, I); max(I, B); (I if B else I); (O or I); len(S); len(L); len(W); len(D); len(Z); sum(L); sum(Z)
        max(L, default=I); (L or [0])[-1]; S.find(S); S.count(S); D.get(S, I); sum(D.values()); twice(I)
        Pair(I, S).n; int(F % 100.0); round(F % 9.0); sum(1 for k in S if k in S); (I, I, I)[I % 3]
        next(upto(L, I), I); divmod(I, 7)[B]; L.count(I); min(Z, default=0)""",
    "F": """(F + N); (N - F); (F * N); (N / (N or 3)); (F % 2.5); (F // 0.5); (-F); abs(F); float(N); max(F, F)
        min(F, F); sum(X, 0.0); (F if B else F); math.sqrt(abs(F)); round(F, 2); RATES.get(I, F); twice(F, b=I)
        max(X, default=F); math.fsum(X)""",
    "S": """(S + S); S[I:]; S[:I]; S[I % 4 : -1]; S[::-1]; S.lower(); S.upper(); S.strip(); S.strip(S)
        S.replace(S, S)[:99]; S.join(W)[:99]; str(I); f"{@i}:{@s}{@o}{@n}"; (S or S); (S if B else S); max(S, S)
        (W or ['-'])[0]; S.partition(S or ',')[B]; Pair(I, S).text; min(D, default=S)
        ''.join(k for k in S if k != S)""",
    "B": """(I < I); (N <= N); (N == N); (S < S); (S == S); (O is None); (O == I); (not I); (not S); (not L)
        (B and B); (B or B); (I in L); (S in S); (S in NAMES); (S in D); (I in Z); (S not in W); (I < I <= I)
        S.startswith(S); S.isdigit(); any(k > I for k in L); all(W); (L == L); (L < L); ((I, S) < (I, S))
        (Z <= Z); isinstance(N, int)""",
    "O": "(I if B else None); D.get(S); (O and I); max(L, default=None); (O if B else O)",
    "N": "I; F; (I if B else F); (N + N); (N * N); max(N, N); sum(X); (O or F); B",
    "L": """[I, I]; L[I:]; L[:I]; L[::-2]; (L + L)[:50]; sorted(L); sorted(L, reverse=B)[:3]
        sorted(L, key=lambda k: (k % 3, I)); list(Z); [k + I for k in L]; [k for k in L if k > I]
        list(range(I % 6)); [len(k) for k in W]; list(upto(L, I)); list(D.values()); sorted(Z)
        [a - b for a, b in zip(L, L)]; [a * b for a, b in enumerate(L)]; (L if B else L); list(reversed(L))""",
    "X": "[F, F]; sorted(X); [k / 3 for k in L]; X[1:]; [k * F for k in X]",
    "W": """S.split(); S.split(S or ','); [S, S]; sorted(W); list(S); [k + S for k in W][:9]
        list(D); W[:I]; sorted(W, key=len)""",
    "D": "{S: I}; {k: len(k) for k in W}; dict(D); dict(zip(W, L))",
    "Z": "set(L); {k % 9 for k in L}; set(range(I % 5))",
}
_SIMPLE = """@i = I; @i += I; @f = F; @f *= N; @s = S; @s += S[:5]; @b = B; @o = O; @n = N; @n += N; @l = L
    @w = W; @d = D; @z = Z; @i, @s = I, S; @i, @i = divmod(I, 3); @i, *@l = L + [0]; @l.append(I)
    @l.extend(L[:3]); @l.sort(); @l.reverse(); @l.insert(I, I); @l and @l.pop(); @w.append(S); @d[S] = I
    @d.setdefault(S, I); @d.pop(S, None); @z.add(I); @z.update(L[:4]); @z.discard(I); yield O, N, S, B, L
    yield O, N, S, B, L; yield from [(I, F, k, B, []) for k in W[:2]]; assert B or B or B"""
_COMPOUND = """if B:; if B:; if O:; for @i in L[:6]:; for @s in S[:5]:; for @i in range(I % 4):
    for @s, @i in list(D.items())[:3]:"""
START = """i0 = 1; i1 = 1; f0 = 0.5; f1 = 0.5; s0 = s; s1 = 'b'; b0 = False; b1 = False; o0 = None; o1 = None; n0 = 0
    n1 = 1.0; l0 = []; l1 = [4, 2]; w0 = []; w1 = ['x']; d0 = {}; d1 = {'a': 1}; z0 = set(); z1 = {i}"""
_HOLE = re.compile(r"@[a-z]|\b[IFSBONLXWDZ]\b")


def options(text):
    return [option.strip() for option in re.split(r"[;\n]", text)]


class Writer:
    def __init__(self, seed, favoured=()):
        """`favoured` has further forms for some letters, which are chosen more often than all the others."""
        self._random = random.Random(seed)
        self._favoured = dict(favoured)

    def filled(self, forms, depth):
        """One of the forms, with its holes filled by expressions that nest at most so deep."""

        def fill(hole):
            letter = hole[0]
            if letter.startswith("@"):
                return f"{letter[1]}{self._random.randrange(2)}"
            if depth >= 0 and letter in self._favoured and self._random.random() < 0.7:
                return self.filled(self._favoured[letter], depth - 1)
            nests = depth > 0 and self._random.random() < 0.6
            return self.filled((_FORMS if nests else _LEAVES)[letter], depth - 1)

        return _HOLE.sub(fill, self._random.choice(options(forms)))

    def block(self, size, depth, in_loop=False):
        for _ in range(size):
            chance = self._random.random()
            if depth and chance < 0.3:
                yield (head := self.filled(_COMPOUND, 1))
                yield from self._indented(depth, in_loop or head.startswith("for"))
                if self._random.random() < 0.4:
                    yield "else:"
                    yield from self._indented(depth, in_loop)
            elif depth and chance < 0.35:
                yield from (
                    f"turns{depth} = 0",
                    self.filled(f"while (turns{depth} := turns{depth} + 1) < 4 and B:", 1),
                )
                yield from self._indented(depth, True)
            elif depth and chance > 0.9:
                yield "try:"
                yield from self._indented(depth, in_loop)
                yield self.filled("except ValueError:; except Exception:; except:", 0)
                yield from self._indented(depth, in_loop)
            elif chance < 0.42 and depth < 2:
                yield self.filled("if B: break; if B: continue" if in_loop else "if B: return", 1)
            else:
                yield self.filled(_SIMPLE, 2)

    def _indented(self, depth, in_loop):
        return (f"    {line}" for line in self.block(self._random.randint(1, 3), depth - 1, in_loop))


def random_program(seed):
    """The source of a generator `f`, which takes PARAMETERS and yields GIVES."""
    last = ["yield i0, f0, s0, b0, l0", "yield o0, n0, str(n1) + '|'.join(w0 + list(d0)), b1, l1 + sorted(z0)"]
    lines = [*options(START), *Writer(seed).block(5, 2), *last]
    return f"{DEFINITIONS}\ndef f({', '.join(PARAMETERS)}):\n" + "".join(f"    {line}\n" for line in lines)
