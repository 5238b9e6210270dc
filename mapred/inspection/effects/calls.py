"""Following a closure's call into all the functions that it may call."""

from collections import Counter
from types import CodeType, FunctionType, ModuleType

from mapred.inspection.effects.frames import FollowedScope
from mapred.inspection.effects.heap import AbstractHeap
from mapred.inspection.effects.library import call_library
from mapred.inspection.effects.real_values import stored_in
from mapred.inspection.effects.scopes import Scope
from mapred.inspection.effects.things import (
    ANY,
    NOTHING,
    UNKNOWN,
    Arguments,
    Bound,
    Inner,
    Library,
    Made,
    Outside,
    Thing,
    Things,
    class_of,
    only,
    union,
)
from mapred.inspection.source.syntax import definition_of
from mapred.inspection.values.object_parts import is_users_function
from mapred.udf.closure import Closure
from mapred.udf.code_names import names_in, writes_in
from mapred.udf.user_modules import is_users

_DEEPEST_RECURSION = 2
_MOST_CALLS = 3000  # They take about two seconds.
_LONGEST_PATH = 3  # Without source, so many attributes or items in a row are followed.


class Effects(AbstractHeap):
    """What one closure may do outside itself."""

    def __init__(self, closure: Closure) -> None:
        super().__init__(closure)
        self._function = closure.function
        self._results: dict[object, Things] = {}
        """What each call that has been followed may give, by its function and its arguments."""
        self._depths: Counter[CodeType] = Counter()
        """How many calls of each function are being followed, one inside the other."""

    def find(self) -> None:
        """Follow one call with any record, and note its effects."""
        callees = self.root(self._function, "its object")
        self.consume(self.call(callees, Arguments(), site=self))

    def call(self, callees: Things, arguments: Arguments, site: object) -> Things:
        return union(self._call(callee, arguments, site) for callee in callees)

    def _call(self, callee: Thing, arguments: Arguments, site: object) -> Things:
        if isinstance(callee, Library):
            return call_library(self, callee, arguments, site)
        if isinstance(callee, Inner):
            return callee.run(arguments)
        if isinstance(callee, Bound):
            positional = callee.positional + arguments.positional
            keywords = {**dict(callee.keywords), **arguments.keywords}
            return self.call(callee.function, Arguments(positional, keywords, arguments.rest), site)
        if isinstance(callee, Outside):
            return self._call_outside(callee, arguments, site)
        return self._call_object(callee, arguments, site)

    def _call_object(self, callee: Thing, arguments: Arguments, site: object) -> Things:
        """Call an object through its `__call__`."""
        return self.call(self.attribute(only(callee), "__call__"), arguments, site)

    def _call_outside(self, callee: Outside, arguments: Arguments, site: object) -> Things:
        """Call a real object: a function, a class or an instance of the user's, or else something of a library's."""
        value = callee.value
        cls = type(value)
        if cls is FunctionType and is_users_function(value):
            return self._call_function(value, arguments)
        if issubclass(cls, type) and is_users(value.__module__):
            return self._construct(value, arguments, site)
        if not callable(value):
            return call_library(self, Library(""), arguments, site)
        if is_users(cls.__module__):
            return self._call_object(callee, arguments, site)

        wrapped = self._wrapped_by(callee)
        if wrapped:
            given = self.call(wrapped, arguments, site)
            if hasattr(cls, "cache_info"):  # All calls share what an `lru_cache` gives.
                given |= self.outside(UNKNOWN, callee.origin._replace(name=f"a result of {value.__name__}"))
            return given

        module = str(getattr(value, "__module__", cls.__module__))
        name = str(getattr(value, "__name__", ""))
        return call_library(self, Library(name, module=module), arguments, site)

    def _wrapped_by(self, wrapper: Outside) -> Things:
        """The user's functions that a library's decorator may call."""
        stored = stored_in(wrapper.value)
        held = [stored.get("__wrapped__"), stored.get("pyfunc"), *stored.get("registry", {}).values()]
        if class_of(wrapper) is FunctionType:
            scope = Scope(self, wrapper.value)
            variables = map(scope.outside_variable, wrapper.value.__code__.co_freevars)
            held += [variable.get() for variable in variables if variable]
        own = [each for each in held if callable(each) and is_users(str(getattr(each, "__module__", "")))]
        return union(self.outside(each, wrapper.origin) for each in own)

    def _construct(self, cls: type, arguments: Arguments, site: object) -> Things:
        """Make an instance of a class of the user's, and follow its `__init__`."""
        made = only(self.make(site, cls))
        code = getattr(cls.__init__, "__code__", None)  # type: ignore[misc]
        has_written_init = code and not code.co_filename.startswith("<string>")
        if has_written_init and not hasattr(cls, "_fields"):
            self.call(self.attribute(made, "__init__"), arguments, site)
            return made

        # A dataclass or a named tuple keeps its arguments.
        for position, name in enumerate(getattr(cls, "__match_args__", ())):
            self.store(made, name, arguments.at(position))
        for name, things in arguments.keywords.items():
            self.store(made, name, things)
        if code and not hasattr(cls, "__dataclass_fields__"):
            self.call(self.attribute(made, "__init__"), arguments, site)
        self.special(made, "__post_init__")
        return made

    def _call_function(self, function: FunctionType, arguments: Arguments) -> Things:
        """Follow a call of a function of the user's, unless one with the same arguments has been followed."""
        code = function.__code__
        version = 0
        if not all(isinstance(each, Outside | Library) for each in arguments.every()):
            version = self.version  # These arguments may hold more than at an earlier call.
        key = (function, arguments.positional, tuple(arguments.keywords.items()), arguments.rest, version)
        if key in self._results:
            return self._results[key]
        if self._depths[code] == _DEEPEST_RECURSION:
            return NOTHING
        if len(self._results) > _MOST_CALLS:
            self.obstacles.add("calls too much code to be examined")
            return NOTHING

        self._results[key] = NOTHING
        self._depths[code] += 1
        definition = definition_of(code.co_filename, code)
        if definition:
            frame = FollowedScope(self, function)
            self._results[key] = frame.run(definition, arguments, frame.defaults())
        else:
            self._results[key] = self._call_without_source(function, arguments)
        self._depths[code] -= 1
        return self._results[key]

    def _call_without_source(self, function: FunctionType, arguments: Arguments) -> Things:
        """Assume that a function does all that its bytecode can do to all that it can reach."""
        code = function.__code__
        names = names_in(code)
        scope = Scope(self, function)
        for name in names.stored_globals | names.stored_cells.intersection(code.co_freevars):
            variable = scope.outside_variable(name)
            if variable:
                self.rebind(variable)

        reached = arguments.every() | union(scope.defaults().values())
        reached |= union(map(scope.load, [*names.loaded_globals, *code.co_freevars]))
        reached |= union(map(scope.module, names.imports))
        reached |= union(scope.attribute(NOTHING, name) for name in names.attributes)
        if "globals" in names.loaded_globals:
            reached |= scope.globals()

        data = NOTHING
        for _ in range(_LONGEST_PATH):
            objects = frozenset(each for each in reached if isinstance(each, Outside | Made))
            reached |= self.iterated(objects) | self.subscript(objects, ANY, [NOTHING])
            reached |= union(self.attribute(objects, name) for name in names.attributes)
            data = frozenset(filter(_is_data, reached))
            reached |= self.call(reached - data, Arguments(rest=data), site=code)

        writes = writes_in(code)
        obstacle = "may change {}, and has no source to show that it does not; put the function in a file"
        if writes.items:
            self.change(data, obstacle)
        if writes.attributes:
            self.change(frozenset(filter(_takes_attributes, reached)), obstacle)
        return data


def _is_data(thing: Thing) -> bool:
    """Whether a thing is an object that is neither callable nor a module."""
    if isinstance(thing, Outside):
        return not callable(thing.value) and class_of(thing) is not ModuleType
    return isinstance(thing, Made) and not any("__call__" in vars(cls) for cls in thing.cls.__mro__)


def _takes_attributes(thing: Thing) -> bool:
    """Whether the user's code may well assign to an attribute of an outside object."""
    if not isinstance(thing, Outside):
        return False
    if class_of(thing) is ModuleType:
        return is_users(thing.value.__name__)
    module = getattr(thing.value, "__module__", "")
    return _is_data(thing) or is_users(str(module))
