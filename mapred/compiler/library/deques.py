"""`collections.deque`: a list of its items, its `maxlen` or -1, and a list that holds how often it has changed."""

import operator
from collections import deque
from types import NoneType
from typing import Any

from mapred.compiler.library.iteration import changes_of, elements, unchanged
from mapred.compiler.library.lists import drop_first, prepend
from mapred.compiler.library.overloads import ANY, WHOLE, exact_errors, inline, require, unwrap, wrap

_NO_MAXLEN = -1


@inline(deque, ANY, (int, NoneType), keywords=["iterable", "maxlen"])
def _new(iterable: Any = (), maxlen: Any = None) -> Any:
    require(maxlen is None or maxlen >= 0)
    items: Any = []
    most = _NO_MAXLEN if maxlen is None else maxlen
    changes = [0]
    queue = wrap(deque, (items, most, changes))
    queue.extend(iterable)
    return queue


@inline(deque)
def _empty() -> Any:
    return _new()


def _items(queue: Any) -> Any:
    items, _, _ = unwrap(queue)
    return items


def _items_to_change(queue: Any) -> Any:
    """Give the list of a deque's items, and count a change, which its iterators will notice."""
    items, _, changes = unwrap(queue)
    changes[0] += 1
    return items


@inline(changes_of, deque)
def _changes(queue: Any) -> Any:
    _, _, changes = unwrap(queue)
    return changes[0]


@inline(deque.maxlen, deque)
def _most(queue: Any) -> Any:
    _, most, _ = unwrap(queue)
    return None if most < 0 else most


def _is_too_long(queue: Any) -> Any:
    items, most, _ = unwrap(queue)
    return 0 <= most < len(items)


@inline(deque.append, deque, ANY)
def _append(queue: Any, item: Any) -> None:
    _items_to_change(queue).append(item)
    if _is_too_long(queue):
        drop_first(_items(queue))


@inline(deque.appendleft, deque, ANY)
def _append_left(queue: Any, item: Any) -> None:
    prepend(_items_to_change(queue), item)
    if _is_too_long(queue):
        _items(queue).pop()


@inline(deque.extend, deque, ANY)
def _extend(queue: Any, more: Any) -> None:
    for item in more:
        queue.append(item)


@inline(deque.extendleft, deque, ANY)
def _extend_left(queue: Any, more: Any) -> None:
    for item in more:
        queue.appendleft(item)


@exact_errors
@inline(deque.pop, deque)
def _pop(queue: Any) -> Any:
    require(queue, IndexError)
    return _items_to_change(queue).pop()


@exact_errors
@inline(deque.popleft, deque)
def _pop_left(queue: Any) -> Any:
    require(queue, IndexError)
    return _items_to_change(queue).pop(0)


@inline(deque.rotate, deque, WHOLE)
def _rotate(queue: Any, steps: Any = 1) -> None:
    length = len(queue)
    if length > 1:
        items = _items_to_change(queue)
        steps %= length
        # It goes the shorter way round, so one of these loops has no turns.
        for _ in range(_steps_to_the_right(steps, length)):
            prepend(items, items.pop())
        for _ in range(_steps_to_the_left(steps, length)):
            items.append(items.pop(0))


def _steps_to_the_right(steps: Any, length: Any) -> Any:
    return steps if 2 * steps <= length else 0


def _steps_to_the_left(steps: Any, length: Any) -> Any:
    return length - steps if 2 * steps > length else 0


@exact_errors
@inline(operator.getitem, deque, WHOLE)
def _item(queue: Any, index: Any) -> Any:
    return _items(queue)[index]


@inline(operator.setitem, deque, WHOLE, ANY)
def _set_item(queue: Any, index: Any, item: Any) -> None:
    _items(queue)[index] = item


@inline(elements, deque)
def _in_order(queue: Any) -> Any:
    return unchanged(queue, changes_of(queue), _items(queue))


@inline(reversed, deque)
def _backwards(queue: Any) -> Any:
    return unchanged(queue, changes_of(queue), reversed(_items(queue)))


inline(len, deque)(lambda queue: len(_items(queue)))
inline(bool, deque)(lambda queue: bool(_items(queue)))
inline(operator.contains, deque, ANY)(lambda queue, item: item in _items(queue))
inline(deque.count, deque, ANY)(lambda queue, item: _items(queue).count(item))
inline(deque.index, deque, ANY)(lambda queue, item: _items(queue).index(item))
inline(deque.remove, deque, ANY)(lambda queue, item: _items_to_change(queue).remove(item))
inline(deque.reverse, deque)(lambda queue: _items_to_change(queue).reverse())
inline(deque.clear, deque)(lambda queue: _items_to_change(queue).clear())
inline(deque.copy, deque)(lambda queue: deque(queue, queue.maxlen))
inline(operator.eq, deque, deque)(lambda first, second: _items(first) == _items(second))
