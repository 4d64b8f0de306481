"""Stands for the extension module, so that the example needs no build."""

import enum

DType = enum.IntEnum("DType", "BF16 E4M3 E5M2 E2M1", module=__name__, start=0)
