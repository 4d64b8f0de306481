"""Dtypes that are no plain enums: first the sound ones, then some with one fault each."""

import enum


class Named:
    def __init__(self, name):
        self.name = name

    def key(self):
        return self.name

    def __repr__(self):
        return f"{type(self).__name__}({self.name!r})"

    def __eq__(self, other):
        return self.key() == other.key() if type(other) is type(self) else NotImplemented

    def __hash__(self):
        return hash(self.key())


def filled(cls):
    for name in ("half", "float16", "float32", "int32"):
        setattr(cls, name, cls(name))
    return cls


def bound(name, base, **values):
    """As nanobind builds an enum: each name is an object of its own."""
    cls = base(name, {}, module=__name__)
    for key, value in values.items():
        member = int.__new__(cls, value) if issubclass(cls, int) else object.__new__(cls)
        member._name_, member._value_ = key, value
        setattr(cls, key, member)
        cls._member_map_[key] = member
        cls._value2member_map_.setdefault(value, member)
    cls.__reduce_ex__ = lambda self, protocol: (cls, (self._value_,))
    return cls


IntAliases = bound("IntAliases", enum.IntEnum, A=1, B=2, OLD=1)
PlainAliases = bound("PlainAliases", enum.Enum, A=1, B=2, OLD=1)
LostValues = bound("LostValues", enum.Enum, A=0, B=0, C=0)


@filled
class Synonyms(Named):
    def key(self):
        return self.name.replace("half", "float16")


@filled
class Converts(Named):
    def __init__(self, name):
        self.name = {int: "int32", None: "float32"}.get(name, name)

    def __eq__(self, other):
        return super().__eq__(Converts(other) if other is int or other is None else other)

    __hash__ = Named.__hash__


@filled
class EqualsNone(Named):
    def __eq__(self, other):
        return other is None or super().__eq__(other)

    __hash__ = Named.__hash__


@filled
class ByWidth(Named):
    def key(self):
        return self.name[-2:]


@filled
class CachesOnFirstUse(Named):
    def __hash__(self):
        return vars(self).setdefault("cached", hash(self.name))


@filled
class RebuiltFromName(Named):
    def __reduce_ex__(self, protocol):
        raise TypeError("native")


@filled
class Opaque(RebuiltFromName):
    def __init__(self, name):
        self.name = f"<{name}>"


class Caseless(Named):
    def key(self):
        return self.name.lower()


class HashesItsCase(Caseless):
    def __hash__(self):
        return hash(self.name)


class ByIdentity(Named):
    key = object.__hash__


class Numbered:
    def __init__(self, value):
        self.value = value

    def __int__(self):
        return self.value

    def __hash__(self):
        return hash(self.value)

    def __eq__(self, other):
        return self.value == other.value if isinstance(other, Numbered) else NotImplemented


class Kind(Numbered):
    pass


class Truncates(Numbered):
    def __eq__(self, other):
        is_number = type(other) is type(self) or (type(other) is float and abs(other) < 9)
        return self.value == int(other) if is_number else NotImplemented

    __hash__ = Numbered.__hash__


Kind.__members__ = {"F32": Kind(0), "F16": Kind(1)}
Truncates.__members__ = {"ROW": Truncates(0), "COLUMN": Truncates(1)}


class Layout(Numbered):
    pass


Layout.__members__ = {"DENSE": Layout(0), "SPARSE": Layout(1)}


class Sized(Numbered):
    def __reduce__(self):
        return Sized, (self.value,)


class _Interned(Sized):
    pass


class Signed(Sized):
    pass


Sized.int8, Sized.int16 = _Interned(8), _Interned(16)
Signed.int8, Signed.int16 = Signed(8), Signed(16)


class Packed(Numbered):
    per_byte = 1

    def __reduce__(self):
        return Packed, (self.value,)


class _Nibbles(Packed):
    per_byte = 2


Packed.int4, Packed.int8 = _Nibbles(4), Packed(8)
