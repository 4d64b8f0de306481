"""Enums that Numba refuses, or silently reads in another way than Python."""

import enum


class Light(int):
    """An int subclass with its members on the class, as the faster enum libraries build them."""

    @property
    def value(self):
        return int(self)

    def __repr__(self):
        return f"<Light {int(self)}>"


Light.A, Light.B = Light(0), Light(1)


class Saturating(enum.IntEnum):
    A, B = 0, 1

    def __add__(self, other):
        return min(int(self) + other, 1)
