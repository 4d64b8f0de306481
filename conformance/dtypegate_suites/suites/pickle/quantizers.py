"""The pickle checks of quantizer objects and their tensors."""

from dtypegate_suites.suites.numerics.records import quantizer_check, unless_object

CHECKS = (
    quantizer_check(
        "pickle.quantizer",
        "pickle.quantizer_laws:quantizer_copies",
        law="A pickled or copied quantizer gives the bytes of the original.",
        why="Data loaders, `deepcopy` of a model and spawned workers all copy its quantizers.",
        remedy="Keep every setting in the pickled state, and leave compiled kernels out of it.",
        skip_reason=unless_object,
    ),
    quantizer_check(
        "pickle.quantized_tensor",
        "pickle.quantizer_laws:tensor_copies",
        law="A saved or copied quantized tensor keeps its type, its bytes and its values.",
        why="A tensor subclass that loses its scales or its element type loads as other numbers.",
        remedy="Reduce to a module-level function of the codes, the scales and the settings.",
        skip_reason=unless_object,
    ),
    quantizer_check(
        "pickle.quantizer_weights_only",
        "pickle.quantizer_laws:checkpoint",
        law="A checkpoint of a quantizer and its tensor loads with `weights_only=True` in a fresh "
        "process, given the library's own globals.",
        why="That is how `torch.load` reads every checkpoint by default.",
        remedy="Reduce to module-level classes or functions and plain arguments, store no hash, "
        "and call `torch.serialization.add_safe_globals` on import.",
        skip_reason=unless_object,
    ),
)
