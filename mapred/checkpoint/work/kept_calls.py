"""Calls that have ended and wait for the next save."""

from collections.abc import Iterable

import numpy as np

from mapred.checkpoint.work.allowance import Allowance
from mapred.checkpoint.work.pieces import KeptPiece, Label
from mapred.columns.column import BATCH_BYTES, Column, Ints, Primitive, Struct, coalesced
from mapred.scheduling.work import PackedItems
from mapred.udf.call_ids import CallIds

_PIECE_BYTES = BATCH_BYTES
_OBJECT_BYTES = 1 << 10  # About what the objects around some calls take.


class KeptCalls:
    """The kept calls that share one label. They are joined into pieces of about a batch's size."""

    def __init__(self, label: Label, allowance: Allowance) -> None:
        self._label = label
        self._allowance = allowance
        self._pieces: list[KeptPiece] = []
        self.nbytes = 0
        self._begin_piece()

    def _begin_piece(self) -> None:
        self._ids: list[CallIds] = []
        self._sizes: list[Ints] = []
        self._counts: list[tuple[str, slice, Ints]] = []
        """A counter's name, some calls of the piece, and what each of them has added."""
        self._results = self._allowance.store()
        self._calls = 0
        self._piece_bytes = 0

    def add(self, ids: CallIds, sizes: Ints, counts: dict[str, Ints], results: Iterable[Column]) -> None:
        """Add some calls. `sizes` has the number of each one's results, and `counts` what each added, by counter."""
        self._ids.append(ids)
        self._sizes.append(sizes)
        calls = slice(self._calls, self._calls + len(ids))
        self._counts += [(name, calls, numbers) for name, numbers in counts.items() if numbers.any()]
        self._calls += len(ids)

        before = self._results.nbytes
        for column in filter(len, results):
            self._results.append(column)
        added = self._results.nbytes - before + ids.nbytes + sizes.nbytes
        self.nbytes += added
        self._allowance.note_kept(added)
        self._piece_bytes += added + _OBJECT_BYTES
        if self._piece_bytes >= _PIECE_BYTES:
            self._end_piece()

    def take(self) -> list[KeptPiece]:
        """Give all the calls as pieces."""
        self._end_piece()
        return self._pieces

    def _end_piece(self) -> None:
        """Turn the calls since the last piece into a piece, in the layout that `saved_calls.py` reads."""
        if not self._calls:
            return
        counters = sorted({name for name, _, _ in self._counts})
        counts = np.zeros((self._calls, len(counters)), np.int64)
        for name, calls, numbers in self._counts:
            counts[calls, counters.index(name)] = numbers

        heads = Struct(*map(Primitive, [np.concatenate(self._ids), np.concatenate(self._sizes), counts]))
        frames = self._allowance.frames([PackedItems(counters, [heads])])
        for column in coalesced(self._results.drain()):
            self._allowance.add_frame(frames, PackedItems(None, [column]))
        self._pieces.append(KeptPiece(self._label, frames))
        self._begin_piece()
