"""The members of an Enum. Whatever is asked of one is looked up in a list with the answer for each."""

import inspect
import operator
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

from mapred.compiler.classes import ABSENT, is_handwritten
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.attributes import class_member, in_class, in_instance, name_of
from mapred.compiler.library.numbers import COMPARISONS
from mapred.compiler.library.overloads import REAL, native
from mapred.compiler.types import BOOL, INT, MemberType, Static
from mapred.compiler.values import UNKNOWN, Value


def _looked_up(e: Emitter, member: Value, answer: Callable[[Any], object]) -> Value:
    """Give `answer(member)`: it is called for each member while compiling, and the code picks one of the results."""
    answers = [answer(each) for each in member.type.members]
    position = Value(INT, member.words)
    return e.call(operator.getitem, answers, position)


def member_with_value(e: Emitter, cls: Any, value: Value) -> Value:
    """Define `cls(value)` for an Enum."""
    if value.type.python is cls:
        return value
    if is_handwritten(cls._missing_) or not all(type(each.value) in (int, str) for each in cls):
        raise Unsupported(
            f"calling {cls.__name__} is compiled only if its values are ints or strs", "look the member up in a dict"
        )
    members = e.constant({each.value: each for each in cls})
    e.guard(e.truth(e.call(operator.contains, members, value)), ValueError)
    return e.call(operator.getitem, members, value)


@native(operator.getitem, Static, str)
def _member_with_name(e: Emitter, cls: Value, name: Value) -> Value:
    if type(cls.type.target) is not type(Enum):
        raise Unsupported(f"indexing a {cls.type} is not compiled", "convert it to a dict, a list or an array first")
    return e.call(operator.getitem, dict(cls.type.target.__members__), name)


@native(getattr, MemberType, str)
def _attribute(e: Emitter, member: Value, attribute: Value) -> Value:
    name = name_of(attribute)
    cls = member.type.python
    inherited = in_class(e, cls, name)
    if name in ("name", "value") and inherited is vars(Enum)[name]:
        return _looked_up(e, member, lambda each: in_instance(e, each, f"_{name}_"))
    if not inspect.isdatadescriptor(inherited):
        have_it = [in_instance(e, each, name) is not ABSENT for each in member.type.members]
        if all(have_it):
            return _looked_up(e, member, operator.attrgetter(name))
        if any(have_it):
            raise Unsupported(f"only some members of {cls.__name__} have their own {name}")
    return class_member(e, member, cls, name)


def _converted(function: Any, e: Emitter, member: Value, *arguments: Value) -> Value:
    """Define `bool`, `str`, `repr` or `format` of a member."""
    cls = member.type.python
    has_own_text = any(map(is_handwritten, (cls.__str__, cls.__repr__, cls.__format__)))
    if has_own_text and function is not bool:
        raise Unsupported(f"{cls.__name__} has its own way to become text", "use its name or its value")
    if any(each.known is UNKNOWN for each in arguments):
        raise Unsupported("the format of an Enum must be a constant", "format its value")
    constants = [argument.known for argument in arguments]
    return _looked_up(e, member, lambda each: function(each, *constants))


_function: Any
for _function in bool, str, repr:
    native(_function, MemberType)(partial(_converted, _function))
native(format, MemberType, str)(partial(_converted, format))


def _as_mixed_in(function: Any, e: Emitter, *operands: Value) -> Value:
    """Apply an operator or a conversion to members.

    The members of an IntEnum or a StrEnum stand for their values. Others equal only themselves.
    """

    def plain(operand: Value) -> Value:
        if isinstance(operand.type, MemberType):
            for base, convert in (int, int.__int__), (str, str.__str__), (float, float.__float__):
                if issubclass(operand.type.python, base):
                    return _looked_up(e, operand, convert)
            if operand.type.python._member_type_ is not object:
                raise Unsupported(f"{operand.type} is not compiled in an operation", "use its value")
        return operand

    if function is operator.eq and operands[0].type == operands[1].type:
        return e.value(BOOL, operands[0].word.eq(operands[1].word))
    converted = list(map(plain, operands))
    if any(isinstance(each.type, MemberType) for each in converted):
        if function is not operator.eq:
            e.raises()
        return e.constant(False)
    return e.call(function, *converted)


_OTHERS = (*REAL, str)
for _function in *COMPARISONS, operator.add, operator.sub, operator.mul, operator.truediv:
    native(_function, MemberType, (MemberType, *_OTHERS))(partial(_as_mixed_in, _function))
    native(_function, _OTHERS, MemberType)(partial(_as_mixed_in, _function))
for _function in int, float:
    native(_function, MemberType)(partial(_as_mixed_in, _function))
