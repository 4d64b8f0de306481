"""The compile checks of quantize functions and quantizer objects."""

from __future__ import annotations

from typing import Any

from dtypegate.authoring import Check
from dtypegate_suites.suites.compile import dynamo
from dtypegate_suites.suites.numerics.records import quantizer_check, unless_object


def _check(name: str, function: str = "", **fields: Any) -> Check:
    code = f"compile.quantizer_laws:{function or name}"
    return quantizer_check(
        f"compile.quantizer_{name}", code, needs=(*dynamo.MODULES, "numpy"), **fields
    )


# The slowest comes first, so that the others run beside it.
CHECKS = (
    _check(
        "bytes",
        "same_bytes",
        law="Compiled with Inductor, a quantizer gives the bytes that it gives eagerly.",
        why="Inductor fuses and reorders arithmetic, so a compiled model quantizes differently "
        "from the one that was tested.",
        remedy="Make the quantizer a `torch.library` op, which the compiler leaves alone.",
    ),
    _check(
        "graph",
        law="A quantizer compiles as one graph.",
        why="A break splits the model's graph at every layer that quantizes.",
        remedy="Use `torch.where` for branches on values, or wrap the kernel in a custom op.",
        severity="warn",
    ),
    _check(
        "recompiles",
        law="Neither new values nor a new row count compile a quantizer again and again.",
        why="After eight compilations torch gives up, and runs the function eagerly for good.",
        remedy="Keep changing state in tensors, and do not loop or index in Python by a size.",
    ),
    _check(
        "argument",
        law="One compiled function gives each quantizer that it is passed that quantizer's bytes.",
        why="A guard that misses the dtype silently reuses the graph of another quantizer.",
        remedy="Keep settings as plain ints and strings, which Dynamo guards by value.",
        skip_reason=unless_object,
    ),
)
