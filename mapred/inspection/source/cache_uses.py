"""Whether the source shows that a variable is a cache: a function looks a value up in it, or computes and stores it."""

import ast
from collections import defaultdict
from collections.abc import Sequence

from mapred.inspection.source.idle_code import is_logged
from mapred.inspection.source.syntax import Scope, Syntax, Use, called_name, is_load, parameters_of


def is_cache(syntax: Syntax, uses: Sequence[Use], homes: Sequence[Scope]) -> bool:
    """Whether a variable with these uses is a cache. Its `homes` are the scopes that set it up, and may fill it."""
    by_scope: defaultdict[Scope, list[Use]] = defaultdict(list)
    for use in uses:
        if not is_logged(syntax, use):
            by_scope[syntax.scope_of(use)].append(use)

    users = []
    for scope, uses_in_scope in by_scope.items():
        only_fills = scope in homes and all(_is_write(syntax, use) for use in uses_in_scope)
        if not only_fills:
            users.append(_CacheUser(syntax, scope, uses_in_scope))
    return bool(users) and all(user.memoizes() or user.loads_once() for user in users)


def _is_write(syntax: Syntax, use: Use) -> bool:
    """Whether a use assigns to the variable or to an item of it, or calls its `update` or `clear`."""
    parent = syntax.parents[use]
    if isinstance(parent, ast.Subscript):
        return parent.value is use and syntax.assigned_to(parent) is not None
    return not is_load(use) or called_name(syntax.method_call_on(use)) in ("update", "clear")


class _CacheUser:
    """One function, and the places where it uses a variable that may be a cache."""

    def __init__(self, syntax: Syntax, scope: Scope, uses: list[Use]) -> None:
        self._syntax = syntax
        self._scope = scope
        self._uses = uses

    def memoizes(self) -> bool:
        """Whether the function only looks one key up, and stores a value under that key which follows from it."""
        syntax = self._syntax
        keys: list[ast.expr] = []
        stored: list[ast.expr | None] = []
        lookups: list[ast.AST] = []
        for use in self._uses:
            parent = syntax.parents[use]
            call = syntax.method_call_on(use)
            if isinstance(parent, ast.Subscript) and parent.value is use:
                keys.append(parent.slice)
                if is_load(parent):
                    lookups.append(parent)
                else:
                    stored.append(syntax.assigned_to(parent))
            elif call and call.args and called_name(call) in ("get", "setdefault"):
                keys.append(call.args[0])
                lookups.append(call)
                if called_name(call) == "setdefault":
                    stored += call.args[1:]
            elif isinstance(parent, ast.Compare) and self._only_guards(parent, (ast.In, ast.NotIn)):
                keys.append(parent.left)
            else:
                return False

        has_several_keys = len(set(map(ast.unparse, keys))) > 1
        if has_several_keys or not lookups or any(map(self._is_changed_in_place, lookups)):
            return False
        if all(isinstance(value, ast.Constant) for value in stored):  # It marks the keys that it has seen.
            return False
        return all(value is not None and self._follows_from(keys[0], value, lookups) for value in stored)

    def loads_once(self) -> bool:
        """Whether the function only sets the variable while that is None, to a value that no argument decides."""
        syntax = self._syntax
        stores = [use for use in self._uses if not is_load(use)]
        for store in stores:
            value = syntax.assigned_to(store)
            tests = [outer.test for outer in syntax.ancestors(store) if isinstance(outer, ast.If)]
            if not any(map(self._asks_if_unset, tests)):
                return False
            if not isinstance(value, ast.expr) or not self._follows_from(key=None, value=value, lookups=[]):
                return False
            if isinstance(value, ast.Constant):  # It is a flag, which tells the first call from the others.
                return False
        return bool(stores) and not any(map(self._is_changed_in_place, self._uses))

    def _asks_if_unset(self, test: ast.expr) -> bool:
        """Whether a condition is `variable is None`, and only guards the filling of the variable."""
        match test:
            case ast.Compare(left=tested, ops=[ast.Is()], comparators=[ast.Constant(value=None)]):
                return tested in self._uses and self._only_guards(test, (ast.Is,))
        return False

    def _only_guards(self, test: ast.AST, operators: tuple[type[ast.cmpop], ...]) -> bool:
        """Whether a test is the condition of an `if` that yields nothing, and so does not tell a hit from a miss."""
        branch = self._syntax.parents[test]
        if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], operators) and isinstance(branch, ast.If)):
            return False
        on_hit = [node for statement in branch.body for node in ast.walk(statement)]
        if isinstance(test.ops[0], ast.In) and not any(node in self._uses for node in on_hit):
            return False
        return not any(isinstance(node, ast.Yield | ast.Continue | ast.AugAssign) for node in ast.walk(branch))

    def _is_changed_in_place(self, node: ast.AST) -> bool:
        """Whether a value is assigned into or added to, here or by way of a local variable."""
        match self._syntax.parents[node]:
            case ast.Assign(targets=[ast.Name() as alias]) if alias is not node:
                return any(map(self._is_changed_here, self._syntax.uses_of(alias)))
        return self._is_changed_here(node)

    def _is_changed_here(self, node: ast.AST) -> bool:
        """Whether this very expression is assigned into, or has a method called on it that changes a container."""
        parent = self._syntax.parents[node]
        if isinstance(parent, ast.Subscript | ast.Attribute) and parent.value is node and not is_load(parent):
            return True
        call = self._syntax.method_call_on(node)
        return called_name(call) in ("append", "add", "extend", "update", "pop", "insert", "remove", "setdefault")

    def _follows_from(self, key: ast.expr | None, value: ast.expr, lookups: list[ast.AST]) -> bool:
        """Whether a stored value depends neither on the cache, nor on the function's arguments except by its key."""
        keys = self._spellings(key) if key else set()
        pending: list[ast.AST] = [value]
        if isinstance(value, ast.Name) and value.id not in keys and not self._is_argument(value):
            pending = [source for source in self._sources(value) if source not in lookups]

        followed: set[str] = set()
        while pending:
            node = pending.pop()
            if node in self._uses:
                return False
            if isinstance(node, ast.expr) and ast.unparse(node) in keys:
                continue
            if not isinstance(node, ast.Name):
                pending += ast.iter_child_nodes(node)
            elif self._is_argument(node):
                return False
            elif node.id not in followed:
                followed.add(node.id)
                pending += self._sources(node)
        return True

    def _spellings(self, key: ast.expr) -> set[str]:
        """The expressions whose values a key holds: itself, what it was assigned from, and the items of a tuple."""
        wholes: list[ast.AST] = [key]
        if isinstance(key, ast.Name):
            wholes += self._sources(key)
        items = [item for whole in wholes if isinstance(whole, ast.Tuple) for item in whole.elts]
        return set(map(ast.unparse, [*wholes, *items]))

    def _is_argument(self, name: ast.Name) -> bool:
        """Whether a name is a parameter that differs from call to call, as `self` and side inputs do not."""
        scope = self._scope
        if isinstance(scope, ast.Module) or name.id in ("self", "cls"):
            return False
        return any(each.arg == name.id and each not in scope.args.kwonlyargs for each in parameters_of(scope))

    def _sources(self, name: ast.Name) -> list[ast.AST]:
        """The expressions that a local variable gets its values from."""
        syntax = self._syntax
        found: list[ast.AST] = []
        for use in syntax.uses_of(name):
            if syntax.scope_of(use) is not self._scope or use in self._uses:
                continue
            if is_load(use):
                if self._is_changed_here(use):
                    found.append(syntax.statement_of(use))
                continue
            binding = next(outer for outer in syntax.ancestors(use) if not isinstance(outer, ast.Tuple | ast.Starred))
            match binding:
                case ast.AugAssign():
                    found.append(binding)
                case ast.For(iter=source) | ast.comprehension(iter=source) | ast.withitem(context_expr=source):
                    found.append(source)
                case ast.Assign(value=source) | ast.NamedExpr(value=source) | ast.AnnAssign(value=ast.expr() as source):
                    found.append(source)
        return found
