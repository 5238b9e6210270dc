"""Naming the place in the user's source at which a function is refused, or a record is given up."""

from __future__ import annotations

import ast
import os
from types import FunctionType
from typing import NamedTuple

import numpy as np

from mapred.compiler.interface import Unsupported

_INSTALLED = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(np.__file__)), "<frozen")
"""How the file names of the standard library, of installed packages and of frozen modules start."""
_LONGEST_QUOTE = 59  # characters


def is_installed(function: FunctionType) -> bool:
    """Tell whether a function belongs to the standard library, or to an installed package."""
    return function.__code__.co_filename.startswith(_INSTALLED)


class Place(NamedTuple):
    """A construct in the user's source. It prints as in "app.py:7: `x + 1`"."""

    file: str
    node: ast.AST | None
    callee: str | None = None
    """The function of an installed library that the construct has called, if the compiler is inside that."""

    def moved_to(self, function: FunctionType, node: ast.AST) -> Place:
        """Give the place of a node in a function. Inside an installed library, it stays at the user's call."""
        file = function.__code__.co_filename
        if self.node is None or file == self.file or not is_installed(function):
            return Place(file, node)
        return self._replace(callee=self.callee or function.__qualname__)

    def explained(self, error: Unsupported) -> str:
        """Give the cause and the remedy of an obstacle here. Inside a library, the cause is the function called."""
        if self.callee:
            return str(Unsupported(f"{self.callee} is not compiled"))
        return str(error)

    def __str__(self) -> str:
        if self.node is None:
            return self.file
        text = ast.unparse(self.node).partition("\n")[0]
        if len(text) > _LONGEST_QUOTE:
            text = text[: _LONGEST_QUOTE - len("...")] + "..."
        line = getattr(self.node, "lineno", 0)
        return f"{os.path.basename(self.file)}:{line}: `{text}`"
