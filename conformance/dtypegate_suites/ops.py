"""For kernels that take more than `x`: outputs for adapters, and the record of a new op."""

from dtypegate_suites.quantizers.ops.guards import guarded_empty
from dtypegate_suites.quantizers.ops.record import Op, Variant

__all__ = ["Op", "Variant", "guarded_empty"]
