"""Seeded regular expressions, with texts that they may well match."""

import re
import warnings

LETTERS = "aabbc AB1_-.\né²Kſİß日😀\x1c\u212a"
_ATOMS = [
    *"aaabbc AB1é日kKsi", r"\n", r"\.", ".", ".", r"\w", r"\W", r"\d", r"\D", r"\s", r"\S", "[ab]", "[^a]", "[a-zé]",
    r"[^\W\d]", r"[\s\S]", r"[^\s\S]", "[Z-a]", "😀", "ab", "abc",
]  # fmt: skip
_ANCHORS = ["^", "$", r"\A", r"\Z", r"\b", r"\b", r"\B"]
_REPEATS = ["*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{0,2}?", "{2,}", "{0}", "*+"]
_LONGEST = 50  # Longer ones may nest so many repeats that `re` never ends.
_FLAGS = [0, 0, 0, re.I, re.M, re.S, re.A, re.I | re.A, re.I | re.M | re.S]


def _piece(chance, depth):
    kind = chance.random()
    if kind < 0.1:
        return chance.choice(_ANCHORS)
    if kind < 0.15:
        return f"(?{chance.choice(['<=', '<!'])}{chance.choice(_ATOMS)})"
    if kind < 0.16:
        return r"\1"
    atom = chance.choice(_ATOMS)
    if kind < 0.45 and depth:
        opening = chance.choice(["", "", "", "", "?:", "?:", "?=", "?!", "?i:", "?-i:", "?s:", "?>", "?a:"])
        atom = f"({opening}{_alternatives(chance, depth - 1)})"
    return atom + (chance.choice(_REPEATS) if chance.random() < 0.45 else "")


def _alternatives(chance, depth):
    lengths = [chance.choice([0, 1, 1, 1, 2, 2, 3, 4]) for _ in range(chance.choice([1, 1, 1, 2, 3]))]
    return "|".join("".join(_piece(chance, depth) for _ in range(length)) for length in lengths)


def random_pattern(chance, *, of_bytes=False):
    while True:
        source = _alternatives(chance, 2)
        if len(source) > _LONGEST:
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                return re.compile(source.encode() if of_bytes else source, chance.choice(_FLAGS))
        except re.error:
            pass


def random_text(chance):
    letters = chance.choice(["ab", "abc ", LETTERS[:12], LETTERS])
    return "".join(chance.choices(letters, k=chance.choice([0, 1, 2, 3, 5, 7])))  # More could take `re` for ever.
