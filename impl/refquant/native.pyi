from collections.abc import Callable, Sequence
from typing import ClassVar, SupportsIndex

from refquant import dtype as _dtype

class DType:
    __members__: ClassVar[dict[str, DType]]
    kByte: ClassVar[DType]
    kInt16: ClassVar[DType]
    kInt32: ClassVar[DType]
    kInt64: ClassVar[DType]
    kFloat32: ClassVar[DType]
    kFloat16: ClassVar[DType]
    kBFloat16: ClassVar[DType]
    kFloat8E4M3: ClassVar[DType]
    kFloat8E5M2: ClassVar[DType]
    kFloat8E8M0: ClassVar[DType]
    kFloat4E2M1: ClassVar[DType]
    kFloat6E2M3: ClassVar[DType]
    kFloat6E3M2: ClassVar[DType]
    kInt8: ClassVar[DType]
    kInt4: ClassVar[DType]
    def __init__(self, value: SupportsIndex) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def value(self) -> int: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    def __lt__(self, other: DType | int) -> bool: ...
    def __le__(self, other: DType | int) -> bool: ...
    def __gt__(self, other: DType | int) -> bool: ...
    def __ge__(self, other: DType | int) -> bool: ...

def identity(dtype: _dtype.DTypeSupported) -> _dtype.DType: ...
def bits(dtype: _dtype.DTypeSupported) -> int: ...
def default_element() -> _dtype.DType: ...

class _GpuFunction:
    def __init__(
        self, cubin: bytes, name: str, device: int, threads: int, shared_bytes: int, overlaps: bool
    ) -> None: ...

class _GpuLaunch:
    def __init__(
        self,
        function: _GpuFunction,
        blocks: int,
        operands: Sequence[_dtype.DTypeSupported],
        sizes: Sequence[int],
        current_stream: Callable[[int], int],
        zeroed: int | None,
    ) -> None: ...
    def run(self, *tensors: object) -> None: ...
