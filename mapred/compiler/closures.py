"""The functions that are defined inside the one being compiled."""

import ast
from dataclasses import dataclass

from mapred.compiler.emitter import CallFrame
from mapred.compiler.source import Definition, local_names
from mapred.compiler.values import Value


@dataclass(frozen=True, eq=False)
class InnerFunction:
    """A `def` or a lambda inside a compiled function, with its defaults and the frame that defined it."""

    definition: Definition
    frame: CallFrame
    defaults: dict[str, Value]

    @property
    def stands_alone(self) -> bool:
        """Whether the function uses no variable of those around it, so that any of their calls may run it."""
        used = {node.id for node in ast.walk(self.definition) if isinstance(node, ast.Name)}
        used -= local_names(self.definition)
        frame: CallFrame | None = self.frame
        while frame and used.isdisjoint(frame.names):
            frame = frame.enclosing
        return frame is None and not self.defaults
