"""DType: the tag that names an element type in Python, in C++ and in checkpoints."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

from refquant import native


class _FastLookup(enum.EnumMeta):
    def __call__(cls, value: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return cls._value2member_map_[value]
        except (KeyError, TypeError):
            return super().__call__(value, *args, **kwargs)


class _PlainAttributes(enum.IntEnum):
    """Hides Enum's Python-level `name` and `value` properties, so that members can store both."""

    if not TYPE_CHECKING:
        name = value = enum.nonmember(None)


class DType(_PlainAttributes, metaclass=_FastLookup):
    """An element type. Checkpoints store the values, so they never change.

    It defines no `__eq__` or `__hash__`: int's are the fastest, and compilers understand them.
    """

    __module__ = "refquant"

    bits: int

    kByte = 0
    kInt16 = 1
    kInt32 = 2
    kInt64 = 3
    kFloat32 = 4
    kFloat16 = 5
    kBFloat16 = 6
    kFloat8E4M3 = 7
    kFloat8E5M2 = 8
    kFloat8E8M0 = 9
    kFloat4E2M1 = 10
    kFloat6E2M3 = 11
    kFloat6E3M2 = 12
    kInt8 = 13
    kInt4 = 14

    @classmethod
    def cast(cls, value: DTypeSupported) -> DType:
        """The member for a `DType`, a `native.DType` or a plain int; anything else raises."""
        if type(value) is cls:
            return value
        if type(value) is native.DType:
            value = value.value  # Dynamo cannot trace int() of a pybind11 enum.
        if type(value) is not int:
            hint = "; see DType.from_torch" if isinstance(value, torch.dtype) else ""
            raise TypeError(
                f"expected a refquant.DType, a refquant.native.DType or an int, "
                f"not {type(value).__name__} {value!r}{hint}. The members are {_members()}"
            )
        if int(value) not in cls._value2member_map_:
            raise ValueError(f"{value} is not a valid DType. The members are {_members()}")
        return cls(int(value))

    @classmethod
    def from_torch(cls, dtype: torch.dtype) -> DType:
        """The member for a torch dtype."""
        if dtype not in FROM_TORCH:
            valid = ", ".join(map(str, FROM_TORCH))
            raise ValueError(f"{dtype!r} has no DType; these have one: {valid}")
        return FROM_TORCH[dtype]

    def to_torch(self) -> torch.dtype:
        """The torch dtype. Sub-byte types have none."""
        if self.bits % 8:
            raise ValueError(f"torch has no dtype for one {self.name}; its codes are torch.uint8")
        return _TORCH_BY_VALUE[self.value]

    @property
    def itemsize(self) -> int:
        """The size in bytes. Sub-byte types have none."""
        if self.bits % 8:
            raise ValueError(f"{self.name} is {self.bits} bits, not whole bytes; use DType.bits")
        return self.bits // 8

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("name", "value", "bits"):
            raise AttributeError(f"the {name} of a DType cannot change")
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: object) -> tuple[type[DType], tuple[int]]:
        # Some Python versions reduce a member with getattr, which `weights_only` refuses.
        return DType, (self.value,)


DTypeSupported: TypeAlias = DType | native.DType | int

TO_TORCH: Mapping[DType, torch.dtype] = {
    DType.kByte: torch.uint8,
    DType.kInt16: torch.int16,
    DType.kInt32: torch.int32,
    DType.kInt64: torch.int64,
    DType.kFloat32: torch.float32,
    DType.kFloat16: torch.float16,
    DType.kBFloat16: torch.bfloat16,
    DType.kFloat8E4M3: torch.float8_e4m3fn,
    DType.kFloat8E5M2: torch.float8_e5m2,
    DType.kFloat8E8M0: torch.float8_e8m0fnu,
    DType.kInt8: torch.int8,
}
FROM_TORCH: Mapping[torch.dtype, DType] = {dtype: tag for tag, dtype in TO_TORCH.items()}
_TORCH_BY_VALUE = {int(tag): dtype for tag, dtype in TO_TORCH.items()}


def cast_precision_bits(
    source: DTypeSupported | torch.dtype, target: DTypeSupported | torch.dtype
) -> tuple[int, int]:
    """The widths in bits before and after a cast."""
    before, after = (
        DType.from_torch(side) if isinstance(side, torch.dtype) else DType.cast(side)
        for side in (source, target)
    )
    return before.bits, after.bits


def _members() -> str:
    return ", ".join(f"{member.name} ({member.value})" for member in DType)


def _require_same_members(python: Mapping[str, Any], cpp: Mapping[str, Any]) -> None:
    ours, theirs = ({name: int(tag) for name, tag in side.items()} for side in (python, cpp))
    differences = [
        f"{name} is {ours.get(name, 'missing')} in Python and {theirs.get(name, 'missing')} in C++"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    if differences:
        raise ImportError(
            f"refquant.DType and refquant.native.DType differ: {'; '.join(differences)}. "
            "Reinstall dtypegate to rebuild the native module."
        )


_require_same_members(DType.__members__, native.DType.__members__)
for _member in DType:
    vars(_member).update(name=_member._name_, value=_member._value_, bits=native.bits(_member))
