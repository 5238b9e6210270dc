"""The top of a loop, where the variables that it changes come round again."""

from mapred.compiler.emitter import UNBOUND_VALUE, Emitter
from mapred.compiler.types import unify
from mapred.compiler.values import Value, widened


class Loop:
    """The top of a loop. The variables that earlier passes saw it change have a type that holds all their values."""

    def __init__(self, e: Emitter) -> None:
        self._emitter, self._frames = e, set(e.frames)
        self._types = e.facts.loops.setdefault(e.site(), {})
        self._header = e.code.new_block()
        self._phis = {}
        for name in self._types:
            if name[0] in self._frames:
                self._types[name] = unify(self._types[name], e.variables.get(name, UNBOUND_VALUE).type)
                self._phis[name] = [e.code.phi(self._header) for _ in range(self._types[name].width)]
        self._enter()
        e.code.block = self._header
        e.variables |= {
            name: Value(self._types[name], tuple(phi.word for phi in phis)) for name, phis in self._phis.items()
        }
        self._at_top = dict(e.variables)
        e.count_turn()

    def repeat(self) -> None:
        e = self._emitter
        for name, value in e.variables.items():
            if name[0] in self._frames and value is not self._at_top.get(name):
                e.ranges.note_kept(value)
                wider = unify(self._at_top.get(name, UNBOUND_VALUE).type, value.type)
                if name not in self._phis or wider != self._types[name]:
                    self._types[name], e.facts.changed = wider, True
        if not e.facts.changed:
            self._enter()

    def _enter(self) -> None:
        e = self._emitter
        for name, phis in self._phis.items():
            value = widened(e.code, e.variables.get(name, UNBOUND_VALUE), self._types[name])
            for phi, word in zip(phis, value.words, strict=True):
                phi.incoming.append((word, e.code.block))
        e.code.jump(self._header)
