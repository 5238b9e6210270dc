"""Finding the points whose datasets no restart needs: the driver has let go of them, and only saved steps read them."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary, ref

from mapred.storage.store import Store


class Retention:
    """Watches the datasets of saved points through weak references, to learn when the driver lets go of them."""

    def __init__(self) -> None:
        self._held: dict[int, list[ref[Store]]] = {}
        """The datasets of each point, by its number."""
        self._points: WeakKeyDictionary[Store, set[int]] = WeakKeyDictionary()
        self._released: list[int] = []
        """The number of a point for each of its datasets that has been freed."""
        self._kept: set[int] = set()
        """The points whose datasets must stay in the checkpoint."""

    def hold(self, number: int, stores: Sequence[Store]) -> None:
        """Note that these stores are now the datasets of the point with this number."""
        released = self._released
        self._held[number] = [ref(store, lambda _: released.append(number)) for store in stores]
        for store in stores:
            self._points.setdefault(store, set()).add(number)

    def points_of(self, rows: object) -> set[int]:
        """The numbers of the points that have these rows as a dataset."""
        return self._points.get(rows, set()) if isinstance(rows, Store) else set()

    def keep(self, numbers: Iterable[int]) -> None:
        """Keep the datasets of these points, because work that a restart would repeat reads them."""
        self._kept.update(numbers)

    def unneeded(self) -> list[int]:
        """Give the points whose datasets have become needless since the last call."""
        numbers = {self._released.pop() for _ in range(len(self._released))} - self._kept
        return sorted(number for number in numbers if all(store() is None for store in self._held[number]))
