"""The control, a plain `IntEnum`. A failure that it shows too is not the subject's fault."""

import enum


class Control(enum.IntEnum):
    BYTE = 0
    FLOAT32 = 1
    E4M3 = 2
    E5M2 = 3
