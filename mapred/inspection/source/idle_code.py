"""Code that cannot change a result: it only reports, waits or ends the job."""

import ast
from functools import lru_cache
from types import CodeType

from mapred.inspection.source.syntax import Syntax, called_name, is_load, syntax_of

_LOGGING = {"debug", "info", "warning", "warn", "error", "exception", "critical", "log"}
_IDLING = {"print", "sleep", "flush", "touch", *_LOGGING}
_ENDING = {"exit", "_exit", "kill", "killpg", "abort", "Abort", "raise_signal"}


@lru_cache(maxsize=1024)
def is_idle_line(file: str, code: CodeType, line: int) -> bool:
    """Whether all that a function calls or looks up on this line is used by idle code alone."""
    if code.co_name == "<lambda>":  # It gives a value to its caller, even if it stands inside a `print`.
        return False
    syntax = syntax_of(file)
    reads = [
        node
        for node in syntax.parents
        if isinstance(node, ast.Call | ast.Subscript | ast.Compare) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return bool(reads) and all(is_idle_use(syntax, node) for node in reads)


def is_idle_use(syntax: Syntax, node: ast.AST, followed: frozenset[ast.AST] = frozenset()) -> bool:
    """Whether the value of an expression reaches only idle code, directly or through local variables."""
    statement = syntax.statement_of(node)
    match statement:
        case ast.Assign(targets=[ast.Name() as target]) if syntax.binder_of(target) is syntax.scope_of(target):
            if isinstance(syntax.scope_of(target), ast.Module):
                return False
            loads = [use for use in syntax.uses_of(target) if is_load(use) and use not in followed]
            return all(is_idle_use(syntax, use, followed.union(loads)) for use in loads)
        case ast.If(body=[ast.Return(value=None)], orelse=[]):
            function = syntax.parents[statement]
            if not isinstance(function, ast.FunctionDef):
                return False
            rest = function.body[function.body.index(statement) + 1 :]  # What the early return skips.
            return _is_idle_block(syntax, rest)
    return _is_idle(syntax, statement)


def is_logged(syntax: Syntax, node: ast.AST) -> bool:
    """Whether an expression stands in a call of a logger's method."""
    statement = syntax.statement_of(node)
    return isinstance(statement, ast.Expr) and called_name(statement.value) in _LOGGING


def _is_idle(syntax: Syntax, statement: ast.AST) -> bool:
    """Whether a statement only reports, checks, waits or ends the job."""
    match statement:
        case ast.Pass():
            return True
        case ast.Assert():
            return not _may_be_caught(syntax, statement)
        case ast.Expr(value=ast.Call() as call) if called_name(call) in _IDLING:
            files = [ast.unparse(keyword.value) for keyword in call.keywords if keyword.arg == "file"]
            return all(file.endswith("stderr") for file in files)
        case ast.If() | ast.While():
            return _is_idle_block(syntax, statement.body) and _is_idle_block(syntax, statement.orelse)
    return _ends_the_job(syntax, statement)


def _is_idle_block(syntax: Syntax, block: list[ast.stmt]) -> bool:
    if block and _ends_the_job(syntax, block[-1]):  # A step that was saved did not come this way.
        exits = ast.Return | ast.Break | ast.Continue
        return not any(isinstance(node, exits) for statement in block for node in ast.walk(statement))
    return all(_is_idle(syntax, statement) for statement in block)


def _ends_the_job(syntax: Syntax, statement: ast.AST) -> bool:
    if isinstance(statement, ast.Raise):
        return not _may_be_caught(syntax, statement)
    return isinstance(statement, ast.Expr) and called_name(statement.value) in _ENDING


def _may_be_caught(syntax: Syntax, statement: ast.AST) -> bool:
    """Whether a statement is inside a `try` with handlers, in the same function."""
    scope = syntax.scope_of(statement)
    tries = (outer for outer in syntax.ancestors(statement) if isinstance(outer, ast.Try))
    return any(outer.handlers and syntax.scope_of(outer) is scope for outer in tries)
