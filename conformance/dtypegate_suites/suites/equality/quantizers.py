"""The equality checks of quantizer objects and their tensors."""

from dtypegate_suites.suites.numerics.records import quantizer_check, unless_object

CHECKS = (
    quantizer_check(
        "equality.quantizer",
        "equality.quantizer_laws:lawful",
        law="A quantizer equals itself, `!=` agrees with `==`, equal quantizers hash alike, and "
        "comparing with something else does not raise.",
        why="Quantizers are keys of kernel caches and of torch.compile's guards.",
        remedy="Compare and hash one tuple of the settings; return NotImplemented for other types.",
        skip_reason=unless_object,
    ),
    quantizer_check(
        "equality.quantizer_settings",
        "equality.quantizer_laws:distinct",
        law="Quantizers that give different bytes are not equal.",
        why="A cache keyed on the quantizer hands one of them the other's kernel.",
        remedy="Put every setting that changes the output into `__eq__`.",
        skip_reason=unless_object,
    ),
    quantizer_check(
        "equality.quantized_tensor",
        "equality.quantizer_laws:tensor",
        law="A quantized tensor can be hashed, and compares element by element like any tensor.",
        why="Optimizers key their state on parameters, and tests compare them with `==`.",
        remedy="Leave `__hash__` alone, and dequantize for operations that you do not handle.",
        severity="warn",
        skip_reason=unless_object,
    ),
)
