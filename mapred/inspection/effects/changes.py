"""Recording what a function does outside itself: the objects that it changes, and the obstacles to moving it."""

from collections.abc import Iterator
from io import IOBase

from mapred.inspection.effects.real_values import COMMUNICATOR, GENERATORS
from mapred.inspection.effects.things import CACHE, UNKNOWN, Outside, Things, class_of, only
from mapred.inspection.values.object_parts import identity_of, is_a
from mapred.inspection.values.shared_generators import module_of_generator
from mapred.udf.variables import Variable


class EffectRecorder:
    """The effects of one closure that have been found so far."""

    def __init__(self) -> None:
        self.obstacles: set[str] = set()
        """Each reason why the closure cannot run on another rank, as a message gives it."""
        self.changed: dict[object, str] = {}
        """What a message calls each variable and object that is changed, by the variable's key or the object's id."""
        self.drawn: set[str] = set()
        """The modules whose shared generators the closure draws from."""
        self.seeded: set[str] = set()
        """The modules whose shared generators the closure seeds."""

    def rebind(self, variable: Variable) -> None:
        """Note an assignment to a variable outside the call."""
        name = f"the variable {variable.name}"
        self.changed[variable.key] = name
        self.obstacles.add(f"changes {name}; use a Counter, or give the value as a result")

    def change(
        self, things: Things, obstacle: str = "changes {}; change a copy, or give the value as a result"
    ) -> None:
        """Note that the outside objects among these are changed. Their names go into the `{}` of `obstacle`."""
        for thing in things:
            if isinstance(thing, Outside) and class_of(thing) not in (tuple, frozenset):
                self.obstacles.add(obstacle.format(thing.origin.name))
                if thing.value is not UNKNOWN and thing.value is not CACHE:
                    self.changed[identity_of(thing.value)] = thing.origin.name
                self.changed[thing.origin.root] = thing.origin.name

    def consume(self, things: Things) -> None:
        """Note that objects are used in any way, which moves a file, an iterator or a random generator on."""
        for thing in things:
            if not isinstance(thing, Outside):
                continue
            cls = class_of(thing)
            module = module_of_generator(thing.value)
            if module:
                self.drawn.add(module.__name__)
            elif is_a(cls, *GENERATORS):
                self.change(only(thing), "draws from {}; make a generator in the call, with a seed from the record")
            elif issubclass(cls, IOBase):
                self.change(only(thing), "uses the open file in {}; open the file in the call")
            elif issubclass(cls, Iterator):
                self.change(only(thing), "takes items from {}, which is an iterator; look them up in a list")
            elif is_a(cls, COMMUNICATOR):
                self.obstacles.add(f"uses the communicator in {thing.origin.name}")
