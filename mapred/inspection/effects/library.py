"""What the functions and methods of Python and of installed packages do with their arguments, by their names."""

import re
from array import array
from io import IOBase
from types import ModuleType

import numpy as np

from mapred.inspection.effects.heap import AbstractHeap
from mapred.inspection.effects.real_values import CONTAINERS, GENERATORS, stored_in
from mapred.inspection.effects.things import (
    ANY,
    CACHE,
    NOTHING,
    UNKNOWN,
    Arguments,
    Bound,
    Library,
    Made,
    Outside,
    Things,
    class_of,
    only,
    union,
)
from mapred.inspection.values.object_parts import is_a
from mapred.inspection.values.shared_generators import module_of_generator
from mapred.udf.user_modules import is_users


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ONLY_LOOKING = _names("isinstance issubclass len id hasattr callable repr")
_OF_THE_HOST = _names("Get_processor_name gethostname getfqdn uname")
_SEEDING = _names("seed setstate set_state")
_CHANGING_THE_FIRST = _names("""
    heappush heappop heapify heapreplace heappushpop insort insort_left insort_right setitem delitem iadd iconcat ior
    copyto put place putmask put_along_axis fill_diagonal shuffle at readinto
""")
_CHANGING_A_CONTAINER = _names("""
    append appendleft extend extendleft insert add update setdefault pop popleft popitem remove discard clear sort
    reverse rotate subtract move_to_end difference_update intersection_update symmetric_difference_update fill put
    resize setflags fromlist frombytes __setitem__ __delitem__ __setattr__ __iadd__ __ior__
""")
_CHANGING_THE_UNKNOWN = _CHANGING_A_CONTAINER | _names("""
    random rand randn randint randrange integers uniform normal standard_normal gauss choice choices shuffle permutation
    poisson exponential binomial write writelines writerow writerows readline send __next__
""")
_CHANGING_AN_OBJECT = re.compile(
    r"(add|set|put|remove|insert|append|push|pop|create|partial_fit|fit|reset|step|seed)(_\w+)?|write\w*|send|feed"
)
_CHANGING_A_TABLE = re.compile(r"insert(_column)?|pop|update|extend|drop_in_place|write(_table|_batch)?")
_PICKING = _names("next min max choice get pop popleft setdefault heappop getitem __getitem__")
"""The functions that give an item of their first argument or their owner."""
_COLLECTING = _names("""
    list tuple set frozenset dict deque defaultdict OrderedDict SimpleNamespace sorted reversed iter filter values
    chain islice cycle takewhile dropwhile sample choices nlargest nsmallest tqdm array_split split nditer
""")
"""The functions that give a new container with the items of their arguments."""
_HASHABLE: dict[str, type] = {"tuple": tuple, "frozenset": frozenset}
_GROUPING = _names("product combinations permutations pairwise zip_longest batched")
"""The functions that give tuples of their arguments' items."""
_VIEWING = _names("""
    asarray asanyarray ascontiguousarray atleast_1d atleast_2d reshape ravel view transpose squeeze swapaxes moveaxis
    expand_dims flip memoryview frombuffer from_numpy
""")
"""The functions that give a view of an array, through which it can be changed."""
_GIVING_INDICES = _names("array arange argsort flatnonzero nonzero where isin isnan isfinite unique ix_")
"""The functions that give a new array, which may serve as an index."""


def call_library(heap: AbstractHeap, callee: Library, arguments: Arguments, site: object) -> Things:
    """Note what a call of a library changes, and give what it may return."""
    owner = callee.owner
    if callee.name in _ONLY_LOOKING:
        return NOTHING
    if isinstance(owner, Outside) and class_of(owner) is type and callee.name in _CHANGING_A_CONTAINER:
        others = arguments._replace(positional=arguments.positional[1:])  # This is like `list.append(items, item)`.
        owners = [each for each in arguments.at(0) if isinstance(each, Outside | Made)]
        return union(call_library(heap, Library(callee.name, each), others, site) for each in owners)

    if isinstance(owner, Outside):
        _change_owner(heap, owner, callee.name, arguments)
    elif owner and callee.name in _CHANGING_A_CONTAINER:
        added = arguments.every()
        if callee.name in ("extend", "extendleft", "update"):
            added = heap.iterated(added) | union(arguments.keywords.values())
        heap.store(only(owner), ANY, added)
    _change_arguments(heap, callee, arguments)
    _note_process_effects(heap, callee, arguments)

    if owner is None:
        given = _call_reflective(heap, callee.name, arguments, site)
        if given is not None:
            return given
    called_back = _call_back(heap, callee.name, arguments, site)
    return called_back | _result_of_call(heap, callee, arguments, site)


def _change_owner(heap: AbstractHeap, owner: Outside, name: str, arguments: Arguments) -> None:
    """Note what a call of a library's method does to the outside object that it is called on."""
    value = owner.value
    cls = class_of(owner)
    module = module_of_generator(value)
    if module and name in _SEEDING:
        heap.seeded.add(module.__name__)
    elif is_a(cls, *GENERATORS) or issubclass(cls, IOBase):
        heap.consume(only(owner))
    elif _is_changed_by(owner, name) or ("inplace" in arguments.keywords and not owner.origin.is_borrowed):
        heap.change(only(owner))


def _is_changed_by(owner: Outside, name: str) -> bool:
    """Whether the method with this name changes this outside object."""
    cls = class_of(owner)
    if owner.value is CACHE and name == "setdefault":
        return False
    if owner.value is UNKNOWN or owner.value is CACHE:
        return name in _CHANGING_THE_UNKNOWN
    if issubclass(cls, (*CONTAINERS, np.ndarray, bytearray, array)):
        return name in _CHANGING_A_CONTAINER or name == "partition"
    if name == "__next__" or is_a(cls, "builtins.generator", "_csv.writer", "csv.DictWriter", "queue.Queue"):
        return True
    if callable(owner.value) and cls.__module__ in ("builtins", "numpy"):  # It is a class or a function.
        return False
    if owner.origin.is_borrowed and not is_users(cls.__module__):
        return False
    if cls.__module__.startswith(("pandas", "polars", "pyarrow", "xarray")):
        return bool(_CHANGING_A_TABLE.fullmatch(name))
    return name in _CHANGING_A_CONTAINER or bool(_CHANGING_AN_OBJECT.fullmatch(name))


def _change_arguments(heap: AbstractHeap, callee: Library, arguments: Arguments) -> None:
    """Note the arguments that a call uses up or writes into, as NumPy does with `out=`."""
    heap.consume(arguments.every())
    outputs = arguments.keywords.get("out", NOTHING) | arguments.keywords.get("output", NOTHING)
    # An output may be a tuple of arrays. A class there is a dtype, which is not changed.
    outputs |= heap.items(frozenset(each for each in outputs if class_of(each) is tuple))
    heap.change(frozenset(each for each in outputs if class_of(each) is not type))

    if callee.name in _CHANGING_THE_FIRST and (callee.owner is None or callee.name in ("shuffle", "at")):
        targets = arguments.at(0) | arguments.keywords.get("dst", NOTHING)
        heap.store(targets, ANY, arguments.at(1))

    ufunc = vars(np).get(callee.name)
    if callee.module == "numpy" and isinstance(ufunc, np.ufunc):  # The argument after its inputs is its output.
        heap.change(frozenset(each for each in arguments.at(ufunc.nin) if class_of(each) is np.ndarray))


def _note_process_effects(heap: AbstractHeap, callee: Library, arguments: Arguments) -> None:
    """Note what a call reads or changes that belongs to the whole process."""
    name = callee.name
    if name in _OF_THE_HOST or (callee.module, name) == ("platform", "node"):
        heap.obstacles.add("reads the name of its host")
    elif name == "Get_rank":
        heap.obstacles.add("reads the number of its rank")
    elif (callee.module, name) == ("builtins", "exec") and len(arguments.positional) < 2:
        heap.obstacles.add("calls exec, which may change any variable; give that a namespace of its own")
    elif name == "chdir" and callee.module:
        heap.obstacles.add("changes the working directory; use whole paths, or the cwd= of subprocess")
    elif name == "seed" and callee.module.startswith("numpy.random"):
        heap.seeded.add("numpy.random.mtrand")
    elif _draws_from_numpy(name, arguments):
        heap.drawn.add("numpy.random.mtrand")


def _draws_from_numpy(name: str, arguments: Arguments) -> bool:
    """Whether this is scipy's `rvs` or pandas' `sample`, with no generator of its own."""
    is_drawing = name == "rvs" or (name == "sample" and len(arguments.positional) < 2)
    return is_drawing and arguments.keywords.keys().isdisjoint(["random_state", "seed", "k"])


def _call_reflective(heap: AbstractHeap, name: str, arguments: Arguments, site: object) -> Things | None:
    """Follow a function that works on attributes, classes or functions, and give its result. Any other gives None."""
    first = arguments.at(0)
    attribute = arguments.literals[1]
    match name:
        case "getattr" if isinstance(attribute, str):
            return heap.attribute(first, attribute) | arguments.at(2)
        case "getattr":
            return union(heap.attribute(first, each) for each in _attribute_names(first))
        case "setattr" | "delattr":
            heap.set_attribute(first, attribute, arguments.at(2))
            return NOTHING
        case "vars":
            return heap.attribute(first, "__dict__")
        case "type":
            return heap.attribute(first, "__class__")
        case "partial":
            return only(Bound(first, arguments.positional[1:], tuple(arguments.keywords.items())))
        case "submit":
            return heap.call(first, arguments._replace(positional=arguments.positional[1:]), site)
        case "cast" | "borrow":
            return arguments.every()
        case "copy" | "deepcopy" | "replace":
            return _copied(heap, first, site, is_deep=name == "deepcopy")
    return None


def _attribute_names(things: Things) -> set[str]:
    """The attributes that the user's code has given these objects, apart from special ones."""
    names: set[str] = set()
    for thing in things:
        classes = [cls for cls in class_of(thing).__mro__ if is_users(cls.__module__)]
        names.update(*map(vars, classes))
        if isinstance(thing, Outside) and (class_of(thing) is not ModuleType or is_users(thing.value.__name__)):
            names.update(stored_in(thing.value))
    return {name for name in names if not name.startswith("__")}


def _copied(heap: AbstractHeap, originals: Things, site: object, *, is_deep: bool) -> Things:
    """Give what stands for copies of these objects. A shallow copy holds what its original does."""
    copies = NOTHING
    for original in originals:
        copy = only(heap.make(site, class_of(original)))
        copies |= copy
        if is_deep:
            continue
        heap.copy_items(copy, only(original))
        if isinstance(original, Outside) and is_users(class_of(original).__module__):
            for name in stored_in(original.value):
                heap.store(copy, name, heap.attribute(only(original), name))
    return copies


def _call_back(heap: AbstractHeap, name: str, arguments: Arguments, site: object) -> Things:
    """Call the functions among the arguments with the items of the others. Only `map` gives their results."""
    if name == "map":
        items = tuple(map(heap.iterated, arguments.positional[1:]))
        return only(heap.make(site, list, heap.call(arguments.at(0), Arguments(items), site)))
    given = arguments.every()
    functions = frozenset(each for each in given if _is_function(each))
    if functions:
        heap.call(functions, Arguments(rest=heap.iterated(given - functions) - functions), site)
    return NOTHING


def _is_function(thing: object) -> bool:
    if isinstance(thing, Outside):
        return callable(thing.value) and not issubclass(class_of(thing), type)
    if isinstance(thing, Made):
        return any("__call__" in vars(cls) for cls in thing.cls.__mro__)
    return True


def _result_of_call(heap: AbstractHeap, callee: Library, arguments: Arguments, site: object) -> Things:
    """The outside objects that a call may pass on, as they are or in a new container."""
    name = callee.name
    subject = arguments.at(0)
    key: object = ANY
    if callee.owner and not is_a(class_of(callee.owner), *GENERATORS):
        subject = only(callee.owner)
        key = arguments.literals[0]

    if name in _VIEWING:
        return frozenset(each for each in subject if issubclass(class_of(each), np.ndarray | bytearray))
    if name in _GIVING_INDICES:
        return only(heap.make(site, np.ndarray))
    if name == "slice":
        return only(heap.make(site, slice))
    if name == "copy":
        return _copied(heap, subject, site, is_deep=False)
    if callee.module.startswith("numpy") and name not in ("array_split", "split", "nditer"):
        return NOTHING
    if name in _PICKING:
        others = union([*arguments.positional[1:], arguments.keywords.get("default", NOTHING)])
        if name in ("min", "max") and len(arguments.positional) > 1:
            return subject | others
        return heap.items(subject, key) | others
    if name in _COLLECTING:
        return _collected(heap, callee, subject, arguments, site)
    return _rows(heap, name, subject, arguments, site)


def _rows(heap: AbstractHeap, name: str, subject: Things, arguments: Arguments, site: object) -> Things:
    """Give the result of a function that makes tuples of its arguments' items, like `zip`. Any other gives nothing."""
    if name in _GROUPING:
        columns = {ANY: heap.iterated(arguments.every())}
    elif name == "zip":
        columns = dict(enumerate(map(heap.iterated, arguments.positional)))
        columns[ANY] = heap.iterated(arguments.rest)
    elif name in ("enumerate", "items"):
        columns = {0: NOTHING, 1: heap.iterated(subject)}
    else:
        return NOTHING

    row = only(heap.make(site, tuple))
    for position, column in columns.items():
        heap.store(row, position, column)
    return only(heap.make(site, list, row))


def _collected(heap: AbstractHeap, callee: Library, subject: Things, arguments: Arguments, site: object) -> Things:
    """Give the container that one of the `_COLLECTING` functions makes."""
    sources = subject
    if callee.owner is None:
        sources = union([*arguments.positional, arguments.rest])
    if callee.name == "dict":
        made = only(heap.make(site, dict))
        tables = frozenset(each for each in sources if issubclass(class_of(each), dict))
        heap.copy_items(made, tables)
        pairs = heap.iterated(sources - tables)
        heap.store(made, ANY, heap.items(pairs, key=1))
    elif callee.module.startswith("numpy"):  # The pieces of an array are views of it.
        made = only(heap.make(site, list, subject))
    else:
        made = only(heap.make(site, _HASHABLE.get(callee.name, list), heap.iterated(sources)))

    if callee.name == "defaultdict":
        heap.store(made, ANY, only(heap.make(site, dict)))
    if callee.name in ("dict", "SimpleNamespace"):
        for name, things in arguments.keywords.items():
            heap.store(made, name, things)
    return made
