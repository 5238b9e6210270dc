"""The random generators that `random.random()` and `numpy.random.rand()` draw from.

One that was not seeded is left out of a lineage, because a restart's draws are then as good as those of a fresh run.
"""

import linecache
import sys
from collections.abc import Callable, Collection, Iterator
from types import ModuleType

from mapred.inspection.source.syntax import is_in_code

_GENERATORS = {"random": "_inst", "numpy.random.mtrand": "_rand"}
"""The name of the shared generator in each module that has one."""


def module_of_generator(value: object) -> ModuleType | None:
    """The module whose shared generator this is, if it is one."""
    for name, attribute in _GENERATORS.items():
        if name in sys.modules and vars(sys.modules[name]).get(attribute, ...) is value:
            return sys.modules[name]
    return None


def seeded_generators(modules: Collection[ModuleType]) -> Iterator[tuple[str, Callable[[], object]]]:
    """The name of each seeded generator that code with these modules may draw from, and what gives its state."""
    python = sys.modules.get("random")
    if python and python in modules and is_in_code(r"\bseed\(|setstate\(|seed_everything\(|set_seed\("):
        yield "random", python.getstate
    numpy = sys.modules.get("numpy.random")  # Libraries like pandas draw from it too.
    if numpy and numpy.get_bit_generator().seed_seq is None:  # `numpy.random.seed` removes it.
        yield "numpy.random", numpy.get_state


def is_seeded(module: str) -> bool:
    """Whether the shared generator of this module may have been seeded. For `random`, only the source can tell."""
    if module != "random":
        return any(name == "numpy.random" for name, _ in seeded_generators(()))
    has_source = bool(linecache.getlines(getattr(sys.modules["__main__"], "__file__", "")))
    seeding = r"(?<!np\.random\.)(?<!numpy\.random\.)\bseed\(|setstate\(|seed_everything\(|set_seed\("
    return not has_source or is_in_code(seeding)
