"""The syntax tree of one of the user's files, with the links that say how a name is used."""

import ast
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import TypeAlias

from mapred.inspection.threads import hide_warnings_in_main_thread
from mapred.udf.code_names import names_in
from mapred.udf.user_modules import code_files

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Scope: TypeAlias = Definition | ast.Module
Use: TypeAlias = ast.Name | ast.Attribute


class Syntax:
    """A file's syntax tree, with each node's parent and an index of its names, attributes and functions."""

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.parents: dict[ast.AST, ast.AST] = {}
        self.names: defaultdict[str, list[ast.Name]] = defaultdict(list)
        self.attributes: defaultdict[str, list[ast.Attribute]] = defaultdict(list)
        self.definitions: defaultdict[tuple[str, int], list[Definition]] = defaultdict(list)
        """The functions by their names and first lines, with inner ones after those around them."""
        self._declarations: dict[tuple[Scope, str], ast.Global | ast.Nonlocal] = {}
        self._bound: set[tuple[Scope, str]] = set()
        for node in ast.walk(tree):
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            self._index(node)

    def _index(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            self.names[node.id].append(node)
            if not is_load(node):
                self._bound.add((self.scope_of(node), node.id))
        elif isinstance(node, ast.Attribute):
            self.attributes[node.attr].append(node)
        elif isinstance(node, ast.arg):
            self._bound.add((self.scope_of(node), node.arg))
        elif isinstance(node, ast.Global | ast.Nonlocal):
            self._declarations.update({(self.scope_of(node), name): node for name in node.names})
        elif isinstance(node, ast.Lambda):
            self.definitions["<lambda>", node.lineno].append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first_line = min(each.lineno for each in (node, *node.decorator_list))
            self.definitions[node.name, first_line].append(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes around this one, from the inside out."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope_of(self, node: ast.AST) -> Scope:
        """The innermost function around a node, or else the module."""
        return next(outer for outer in self.ancestors(node) if isinstance(outer, Scope))

    def statement_of(self, node: ast.AST) -> ast.stmt | ast.Lambda:
        """The innermost statement or lambda around an expression."""
        return next(outer for outer in self.ancestors(node) if isinstance(outer, ast.stmt | ast.Lambda))

    def binder_of(self, name: ast.Name) -> Scope:
        """The function that this name is a local variable of, or else the module."""
        for scope in self.ancestors(name):
            if not isinstance(scope, Scope):
                continue
            declaration = self._declarations.get((scope, name.id))
            if isinstance(declaration, ast.Global):
                break
            if declaration is None and (scope, name.id) in self._bound:
                return scope
        return self.tree

    def uses_of(self, name: ast.Name) -> list[ast.Name]:
        """Give every place that stands for the same variable as this name."""
        binder = self.binder_of(name)
        return [other for other in self.names[name.id] if self.binder_of(other) is binder]

    def assigned_to(self, target: ast.AST) -> ast.expr | None:
        """The value of a plain assignment to this target. None if the target is bound in another way."""
        parent = self.parents[target]
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            return parent.value
        if isinstance(parent, ast.Tuple):
            values = self.assigned_to(parent)
            if isinstance(values, ast.Tuple) and len(values.elts) == len(parent.elts):
                return next(value for each, value in zip(parent.elts, values.elts, strict=True) if each is target)
        return None

    def method_call_on(self, node: ast.AST) -> ast.Call | None:
        """The call `node.method(...)`, if that is how the node is used."""
        method = self.parents[node]
        call = self.parents.get(method)
        if isinstance(method, ast.Attribute) and isinstance(call, ast.Call) and call.func is method:
            return call
        return None


def syntax_of(file: str) -> Syntax:
    """Give the syntax of a file, which is empty if there is no source."""
    linecache.checkcache(file)
    return _parsed("".join(linecache.getlines(file)))


@lru_cache(maxsize=64)
def _parsed(text: str) -> Syntax:
    try:
        with hide_warnings_in_main_thread():
            return Syntax(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return Syntax(ast.parse(""))


@lru_cache(maxsize=1024)
def definition_of(file: str, code: CodeType) -> Definition | None:
    """Give a function's syntax tree, or None if it has no source or its file no longer has the names that it uses."""
    candidates = syntax_of(file).definitions.get((code.co_name, code.co_firstlineno), [])
    if len(candidates) > 1:
        candidates = [node for node in candidates if isinstance(node, ast.Lambda) and _spans(node.body, code)]
    if not candidates:
        return None

    definition = candidates[-1]
    text = "".join(linecache.getlines(file)[code.co_firstlineno - 1 : definition.end_lineno])
    names = names_in(code)
    used = names.loaded_globals | names.stored_globals | names.attributes
    if all(name in text for name in used if name.isascii() and "__" not in name):  # Python rewrites the others.
        return definition
    return None


def _spans(body: ast.expr, code: CodeType) -> bool:
    """Whether all of some code's instructions come from within this expression."""
    start = (body.lineno, body.col_offset)
    end = (body.end_lineno or 0, body.end_col_offset or 0)
    within = [
        start <= (line, column) and (last_line, last_column) <= end
        for line, last_line, column, last_column in code.co_positions()
        if line and last_line and column is not None and last_column
    ]
    return bool(within) and all(within)


def is_in_code(pattern: str, *, but: str = "") -> bool:
    """Whether a regular expression is found in the source of any of the user's modules, `but` for one file."""
    files = set(map(os.path.abspath, code_files().values())) - {os.path.abspath(but)}
    return any(re.search(pattern, "".join(linecache.getlines(file))) for file in files)


def is_load(node: ast.Name | ast.Attribute | ast.Subscript) -> bool:
    return isinstance(node.ctx, ast.Load)


def called_name(node: ast.AST | None) -> str:
    """The last name of what a call calls, like `time` for `time.time()`. It is empty for any other node."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id
    return ""


def parameters_of(scope: Scope) -> list[ast.arg]:
    if isinstance(scope, ast.Module):
        return []
    return [node for node in ast.iter_child_nodes(scope.args) if isinstance(node, ast.arg)]
