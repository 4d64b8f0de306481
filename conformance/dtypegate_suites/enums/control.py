"""The control: one fixed, plain `IntEnum`. What fails on it is not a subject's fault."""

import enum


class Control(enum.IntEnum):
    BYTE = 0
    FLOAT32 = 1
    E4M3 = 2
    E5M2 = 3
