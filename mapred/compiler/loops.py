"""The top of a loop, where the variables that it changes come round again."""

from mapred.compiler.emitter import UNBOUND_VALUE, Emitter
from mapred.compiler.types import unify
from mapred.compiler.values import Value, widened


class Loop:
    """The top of a loop. The variables that earlier passes saw it change have a type that holds all their values."""

    def __init__(self, e: Emitter) -> None:
        """Start a loop here, with a phi for each word of the variables that it changes."""
        self._emitter = e
        self._frames = set(e.frames)
        self._types = e.facts.loops.setdefault(e.site(), {})
        self._header = e.code.new_block()
        self._phis = {}
        for variable in self._types:
            if variable.frame in self._frames:
                on_entry = e.variables.get(variable, UNBOUND_VALUE)
                held_as = unify(self._types[variable], on_entry.type)
                self._types[variable] = held_as
                self._phis[variable] = [e.code.phi(self._header) for _ in range(held_as.width)]
        self._enter()

        e.code.block = self._header
        for variable, phis in self._phis.items():
            e.variables[variable] = Value(self._types[variable], tuple(phi.word for phi in phis))
        self._at_top = dict(e.variables)
        e.count_turn()

    def repeat(self) -> None:
        """Jump back to the top. If a variable has no phis yet or needs a wider type, ask for another pass instead."""
        e = self._emitter
        for variable, value in e.variables.items():
            if variable.frame in self._frames and value is not self._at_top.get(variable):
                e.ranges.note_kept(value)
                wider = unify(self._at_top.get(variable, UNBOUND_VALUE).type, value.type)
                if variable not in self._phis or wider != self._types[variable]:
                    self._types[variable] = wider
                    e.facts.note_change()
        if not e.facts.changed:
            self._enter()

    def _enter(self) -> None:
        """Jump from the current block to the top, and give the phis the variables' current words."""
        e = self._emitter
        for variable, phis in self._phis.items():
            value = widened(e.code, e.variables.get(variable, UNBOUND_VALUE), self._types[variable])
            for phi, word in zip(phis, value.words, strict=True):
                phi.incoming.append((word, e.code.block))
        e.code.jump(self._header)
