"""Faults whose causes release 0.1.0 stored in the files beside this one."""

import enum
import os


class Aborts(enum.IntEnum):
    A, B = 0, 1

    def __deepcopy__(self, memo):
        os.abort()


class Rehashed(enum.IntEnum):
    A, B = 0, 1

    def __hash__(self):
        return 7 + self.value


class Swaps(enum.IntEnum):
    A, B, C = 0, 1, 2

    def __reduce_ex__(self, protocol):
        return Swaps, (0,)
