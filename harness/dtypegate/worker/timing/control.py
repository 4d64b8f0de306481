"""The plain `IntEnum` whose costs are shown for scale."""

import enum


class Control(enum.IntEnum):
    UINT8 = 0
    INT32 = 1
    FLOAT32 = 2
    FLOAT16 = 3
