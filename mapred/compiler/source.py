"""The syntax tree of a function, once it is certain that the function was made from it."""

import ast
import inspect
import linecache
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import TypeAlias

from mapred.compiler.interface import Unsupported

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
Comprehension: TypeAlias = ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp
_LIBRARY = str(Path(__file__).with_name("library"))


def in_library(function: FunctionType) -> bool:
    """Tell whether a function is one of the compiler's own builtins."""
    return function.__code__.co_filename.startswith(_LIBRARY)


def definition_of(function: FunctionType) -> Definition:
    """Give a function's syntax tree. This raises Unsupported if its file is missing, or no longer compiles to it."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    text = _section(lines, code.co_firstlineno) if in_library(function) else "".join(lines)
    if not text:
        raise Unsupported(f"the source of {code.co_name} is not in a file", "put it in one")

    try:
        found = _definitions(text, code.co_name, code.co_firstlineno)
        is_genuine = in_library(function) or code in _code_objects(text)
    except (SyntaxError, ValueError):
        found = []
        is_genuine = False
    if len(found) > 1:
        found = _lambdas_around(code, found)
    if not is_genuine or not found:
        raise Unsupported(f"{code.co_name} is not what its file now says", "start the program again")
    return found[0]


def defaults_of(function: FunctionType) -> dict[str, object]:
    """Give the default of each parameter that has one, by the parameter's name."""
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    # The defaults belong to the last positional parameters.
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    return defaults | (function.__kwdefaults__ or {})


def _section(lines: list[str], line: int) -> str:
    """Cut out the top-level definition around a line of a formatted file, where two blank lines part definitions.

    Blank lines take the place of all above it, so it keeps its line numbers.
    """
    above = "".join(lines[: line - 1])
    below = "".join(lines[line - 1 :])
    skipped, gap, head = above.rpartition("\n\n\n")
    tail, _, _ = below.partition("\n\n\n")
    padding = "\n" * (skipped + gap).count("\n")
    return padding + head + tail


@lru_cache(maxsize=64)
def _tree(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


@lru_cache(maxsize=1024)
def _definitions(text: str, name: str, line: int) -> list[Definition]:
    """Find a file's functions of this name that start on this line, from the outside in."""
    found: list[Definition] = []
    nodes: list[ast.AST] = [_tree(text)]
    for node in nodes:
        has_name = getattr(node, "name", "<lambda>") == name
        if isinstance(node, ast.Lambda | ast.FunctionDef) and has_name and _first_line(node) == line:
            found.append(node)
        for child in ast.iter_child_nodes(node):
            if _first_line(child) <= line <= getattr(child, "end_lineno", line):
                nodes.append(child)
    return found


def _first_line(node: ast.AST) -> int:
    """Give the line on which a node starts, with its decorators. It is 0 for a node that has no position."""
    decorators = getattr(node, "decorator_list", None)
    first = decorators[0] if decorators else node
    return getattr(first, "lineno", 0)


@lru_cache(maxsize=64)
def _code_objects(text: str) -> list[CodeType]:
    """Compile a file's text, and list all the code objects in it."""
    with warnings.catch_warnings(action="ignore"):
        found = [compile(_tree(text), "", "exec", dont_inherit=True)]
    for code in found:
        found += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return found


def _lambdas_around(code: CodeType, candidates: list[Definition]) -> list[Definition]:
    """Pick those of one line's lambdas whose bodies hold all of the code's instructions, innermost first."""
    spans = [
        ((line, column), (last_line, last_column))
        for line, last_line, column, last_column in code.co_positions()
        if line and last_line and column is not None and last_column
    ]

    def holds_all(body: ast.expr) -> bool:
        first = (body.lineno, body.col_offset)
        last = (body.end_lineno or 0, body.end_col_offset or 0)
        return bool(spans) and all(first <= start and stop <= last for start, stop in spans)

    return [node for node in reversed(candidates) if isinstance(node, ast.Lambda) and holds_all(node.body)]


@cache
def local_names(function: Definition) -> frozenset[str]:
    """Give the names of a function's parameters and of the variables that it binds as its own."""
    names = {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
    for node in _own_nodes(function):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    outer = (node.names for node in _own_nodes(function) if isinstance(node, ast.Global | ast.Nonlocal))
    return frozenset(names.difference(*outer))


@cache
def signature_of(function: Definition) -> inspect.Signature:
    """Give the parameters of a function, without their defaults."""
    arguments = function.args
    if arguments.kwarg:
        raise Unsupported("a function that takes ** is not compiled", "name its parameters")
    starred = [arguments.vararg] if arguments.vararg else []
    kinds = {
        inspect.Parameter.POSITIONAL_ONLY: arguments.posonlyargs,
        inspect.Parameter.POSITIONAL_OR_KEYWORD: arguments.args,
        inspect.Parameter.VAR_POSITIONAL: starred,
        inspect.Parameter.KEYWORD_ONLY: arguments.kwonlyargs,
    }
    return inspect.Signature([inspect.Parameter(each.arg, kind) for kind, names in kinds.items() for each in names])


def target_names(comprehension: Comprehension) -> frozenset[str]:
    """Give the names of the variables that a comprehension's `for` clauses bind."""
    nodes = (node for clause in comprehension.generators for node in ast.walk(clause.target))
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))


@cache
def is_generator(function: Definition) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(function))


def _own_nodes(function: Definition) -> Iterator[ast.AST]:
    """Walk a function's body, without the inner functions' bodies and the comprehensions' targets."""
    pending: list[ast.AST] = list(function.body) if isinstance(function.body, list) else [function.body]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def names_bound_by(statement: ast.AST) -> list[str]:
    """List the variables that an import, a `with` or a definition sets."""
    match statement:
        case ast.Import(names) | ast.ImportFrom(_, names):
            return [each.asname or each.name.partition(".")[0] for each in names]
        case ast.With(items):
            nodes = (node for item in items if item.optional_vars for node in ast.walk(item.optional_vars))
            return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return [name]
    return []
