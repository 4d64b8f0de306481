"""Enums that each fail to come back in one way."""

import enum
import os

Misnamed = enum.IntEnum("_Private", {"A": 0, "B": 1}, module=__name__)
SetOrdered = enum.IntEnum("SetOrdered", list({"BYTE", "HALF", "E4M3", "E5M2", "E2M1", "E8M0"}))


class Outer:
    class Nested(enum.IntEnum):
        A, B = 0, 1


class ComesBackFirst(enum.IntEnum):
    A, B = 0, 1

    def __reduce_ex__(self, protocol):
        return ComesBackFirst, (0,)


class AbortsWhenOld(enum.IntEnum):
    A, B = 0, 1

    def __reduce_ex__(self, protocol):
        return os.abort() if protocol < 2 else (AbortsWhenOld, (int(self),))


class RefusesWhenOld(enum.IntEnum):
    A, B = 0, 1

    def __reduce_ex__(self, protocol):
        if protocol < 2:
            raise TypeError("needs protocol 2")
        return RefusesWhenOld, (int(self),)


class CopiesToInt(enum.IntEnum):
    A, B = 0, 1

    def __deepcopy__(self, memo):
        return int(self)


class ByIdentity:
    """Instances with neither a reducer nor an `__eq__`."""

    def __init__(self, name):
        self.name = name


ByIdentity.A, ByIdentity.B = ByIdentity("A"), ByIdentity("B")


class CachesItsHash:
    def __init__(self, name):
        self.name, self._hash = name, hash(name)

    def __eq__(self, other):
        return isinstance(other, CachesItsHash) and self.name == other.name

    def __hash__(self):
        return self._hash


CachesItsHash.A, CachesItsHash.B = CachesItsHash("A"), CachesItsHash("B")


class RenamesAlias(int):
    """Lookup by value finds the alias, and the default reducer then writes a name onto it."""

    def __new__(cls, value):
        return cls.HALF if value else cls.BYTE


for _name, _value in (("BYTE", 0), ("FLOAT16", 1), ("HALF", 1)):
    setattr(RenamesAlias, _name, int.__new__(RenamesAlias, _value))
    getattr(RenamesAlias, _name).name = _name


class Cloned(enum.IntEnum):
    A, B = 0, 1

    def __deepcopy__(self, memo):
        clone = int.__new__(Cloned, self)
        vars(clone).update(vars(self))
        return clone


class LosesName(int):
    def __reduce__(self):
        return LosesName, (int(self),)


LosesName.A, LosesName.B = LosesName(0), LosesName(1)
LosesName.A.name, LosesName.B.name = "A", "B"
