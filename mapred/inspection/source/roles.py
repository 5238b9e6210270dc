"""What a variable or an attribute is for, as far as its source shows. All that it does not show is data.

A timer holds a reading of the clock that only later readings are measured against. A tally is only added to and logged.
A restart compares neither. A cache is compared, but a step may fill it.
"""

import ast
import re
import sys
from collections.abc import Sequence
from functools import cached_property, lru_cache
from types import CodeType
from typing import Literal, TypeAlias

from mapred.inspection.source.cache_uses import is_cache
from mapred.inspection.source.idle_code import is_idle_use, is_logged
from mapred.inspection.source.syntax import (
    Scope,
    Syntax,
    Use,
    called_name,
    is_in_code,
    is_load,
    parameters_of,
    syntax_of,
)
from mapred.udf.user_modules import is_users

Role: TypeAlias = Literal["data", "timer", "tally", "cache"]

_CLOCK = re.compile(r"(time|monotonic|perf_counter|process_time)(_ns)?|default_timer|Wtime|now|utcnow")
_CONTAINER_TYPES = ("list", "dict", "Counter", "defaultdict", "OrderedDict")


@lru_cache(maxsize=4096)
def role_of_variable(file: str, code: CodeType, name: str) -> Role:
    """The role of a global, a variable of the closure or a default argument that this code reads."""
    syntax = syntax_of(file)
    lines = range(code.co_firstlineno, _last_line(code) + 1)
    own = [use for use in syntax.names[name] if use.lineno in lines]
    binders = set(map(syntax.binder_of, own))
    if len(binders) != 1:
        return "data"

    (home,) = binders
    uses = syntax.uses_of(own[0])
    values = _assigned_values(syntax, uses)
    values += [_default_of(home, parameter) for parameter in parameters_of(home) if parameter.arg == name]
    role = _role_from_uses(syntax, uses, own=own, values=values, homes=[home])
    if role != "data" and home is syntax.tree and _is_used_outside(file, name):
        return "data"
    return role


@lru_cache(maxsize=4096)
def role_of_attribute(cls: type, name: str) -> Role:
    """The role of an attribute of this class or of its instances."""
    in_class = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    if isinstance(in_class, cached_property):
        return "cache"
    modules = {base.__module__ for base in cls.__mro__ if is_users(base.__module__)}
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if modules != {cls.__module__} or not file:
        return "data"

    syntax = syntax_of(file)
    uses = syntax.attributes[name]
    homes = [scope for scope in map(syntax.scope_of, uses) if getattr(scope, "name", "").endswith("init__")]
    in_classes = [use for use in syntax.names[name] if isinstance(syntax.parents[syntax.parents[use]], ast.ClassDef)]
    values = _assigned_values(syntax, [*uses, *in_classes])
    role = _role_from_uses(syntax, uses, own=uses, values=values, homes=homes)
    if role == "tally":  # An attribute can be read without its name, as by `repr`.
        return "data"
    if role != "data" and _is_used_outside(file, name):
        return "data"
    return role


def _role_from_uses(
    syntax: Syntax, uses: Sequence[Use], own: Sequence[Use], values: list[ast.expr | None], homes: Sequence[Scope]
) -> Role:
    """Give the role of a variable with these uses.

    `own` are the uses in the function in question, `values` all that the variable is bound to, and `homes` the scopes
    that set it up.
    """
    if not values or not uses:
        return "data"
    if _is_timer(syntax, own, values):
        return "timer"
    if all(map(_is_new_container_or_number, values)) and _is_tally(syntax, uses, own):
        return "tally"
    has_other_names = any(value is None or isinstance(value, ast.Name | ast.Attribute) for value in values)
    if not has_other_names and is_cache(syntax, uses, homes):
        return "cache"
    return "data"


def _assigned_values(syntax: Syntax, uses: Sequence[Use]) -> list[ast.expr | None]:
    """What these uses bind a variable to, with None for a value that the source does not show."""
    stores = [use for use in uses if not is_load(use) and not isinstance(syntax.parents[use], ast.AugAssign)]
    return list(map(syntax.assigned_to, stores))


def _default_of(function: Scope, parameter: ast.arg) -> ast.expr | None:
    """Give a parameter's default if that is a dict display, and else None."""
    assert not isinstance(function, ast.Module)
    arguments = function.args
    defaults = dict(zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True))
    defaults.update(zip(reversed(arguments.args), reversed(arguments.defaults), strict=False))
    default = defaults.get(parameter)
    return default if isinstance(default, ast.Dict) else None  # Callers replace any other default.


def _is_timer(syntax: Syntax, uses: Sequence[Use], values: list[ast.expr | None]) -> bool:
    """Whether a variable holds only readings of the clock, which are only held against later ones or reported."""
    readings = [value for value in values if not (isinstance(value, ast.Constant) and value.value is None)]
    if not readings or not all(_is_clock(syntax, value) or _is_deadline(value) for value in readings):
        return False
    return all(_is_held_against_clock(syntax, use) or is_idle_use(syntax, use) for use in uses if is_load(use))


def _is_held_against_clock(syntax: Syntax, use: Use) -> bool:
    """Whether a use is subtracted from or compared with a new reading of the clock, either way round."""
    match syntax.parents[use]:
        case ast.BinOp(left=left, op=ast.Sub(), right=right) | ast.Compare(left=left, comparators=[right]):
            other = right if left is use else left
            return _reads_clock(other) or (_is_clock(syntax, other) and _is_local(syntax, other))
    return False


def _is_local(syntax: Syntax, node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and syntax.binder_of(node) is syntax.scope_of(node)


def _is_clock(syntax: Syntax, node: ast.expr | None) -> bool:
    """Whether an expression reads the clock, or is a variable that holds nothing but such readings."""
    if not isinstance(node, ast.Name):
        return _reads_clock(node)
    values = _assigned_values(syntax, syntax.uses_of(node))
    return bool(values) and all(map(_reads_clock, values))


def _reads_clock(node: ast.expr | None) -> bool:
    """Whether an expression is a call of a clock, like `time.time()`."""
    if not isinstance(node, ast.Call) or not _CLOCK.fullmatch(called_name(node)):
        return False
    return called_name(node) == "now" or not (node.args or node.keywords)


def _is_deadline(node: ast.expr | None) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and _reads_clock(node.left)


def _is_new_container_or_number(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Constant | ast.List | ast.Dict) or called_name(value) in _CONTAINER_TYPES


def _is_tally(syntax: Syntax, uses: Sequence[Use], own: Sequence[Use]) -> bool:
    """Whether a variable is added to, and read only by loggers and by idle code in the function in question."""
    additions = [use for use in uses if _is_added_to(syntax, use)]
    reads = [use for use in uses if is_load(use) and use not in additions and not is_logged(syntax, use)]
    return bool(additions) and all(use in own and is_idle_use(syntax, use) for use in reads)


def _is_added_to(syntax: Syntax, use: Use) -> bool:
    """Whether a use is `x += ...`, `x[key] += ...` or `x.append(...)`, or has another operator of that sort."""
    call = syntax.method_call_on(use)
    if call and called_name(call) == "append":
        return isinstance(syntax.parents[call], ast.Expr)
    target: ast.AST = use
    parent = syntax.parents[use]
    if isinstance(parent, ast.Subscript) and parent.value is use:
        target = parent
    statement = syntax.parents[target]
    return isinstance(statement, ast.AugAssign) and statement.target is target


def _is_used_outside(file: str, name: str) -> bool:
    """Whether another of the user's files may use this name, as an attribute or in an import."""
    return is_in_code(rf"\.{name}\b(?!\()|import\b.*\b{name}\b", but=file)


def _last_line(code: CodeType) -> int:
    lines = [line for _, _, line in code.co_lines() if line]
    lines += [_last_line(inner) for inner in code.co_consts if isinstance(inner, CodeType)]
    return max(lines, default=0)
