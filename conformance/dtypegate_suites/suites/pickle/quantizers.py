"""The pickle checks of quantizer objects, and of what any quantizer returns."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Finding, Status, WorkerDied, describe, subject_named
from dtypegate_suites.quantizers.lazy import properties, repros, torch
from dtypegate_suites.quantizers.raw import output_bytes
from dtypegate_suites.quantizers.records import STOCHASTIC, quantizer_check, unless_object
from dtypegate_suites.suites.pickle.allow_list import (
    TorchFile,
    load_error,
    needs_allow_list,
    unsafe_globals,
)

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer

_HASH_SEED = 1
_PLAIN_RESULT = Finding(Status.SKIP, "it is a function that returns only plain tensors")


def survives_copying(
    quantize: Any, x: torch.Tensor, protocols: tuple[int, ...]
) -> tuple[str, str] | None:
    import copy
    import pickle

    quantize(x)  # what a call leaves behind must be picklable too
    copies = {f"pickle protocol {p}": pickle.loads(pickle.dumps(quantize, p)) for p in protocols}
    copies["deepcopy"] = copy.deepcopy(quantize)
    by_value = any("__eq__" in vars(base) for base in type(quantize).__mro__[:-1])
    for way, other in copies.items():
        if type(other) is not type(quantize) or (by_value and other != quantize):
            return "copy-unequal", f"{way} gives a quantizer that does not equal the original"
    expected = output_bytes(quantize(x))
    for way, other in copies.items():
        if output_bytes(other(x)) != expected:
            return "copy-gives-other-bytes", f"{way} gives a quantizer that gives other bytes"
    return None


def tensor_survives_copying(quantize: Any, x: torch.Tensor) -> tuple[str, str] | None:
    import copy
    import io

    with torch.no_grad():  # torch copies no tensor that has a grad_fn
        result = quantize(x)
    torch.save(result, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for way, other in (("torch.save", loaded), ("deepcopy", copy.deepcopy(result))):
        if type(other) is not type(result):
            return (
                "copy-changes-type",
                f"{way} gives a {type(other).__name__}, not a {type(result).__name__}",
            )
        if output_bytes(other) != output_bytes(result):
            return "copy-changes-bytes", f"{way} changes the tensor's codes or scales"
        if hasattr(result, "dequantize"):
            before, after = result.dequantize(), other.dequantize()
            if before.dtype != after.dtype or not torch.equal(before, after):
                return "copy-changes-values", f"{way} changes what the tensor dequantizes to"
    return None


def loads_weights_only(quantize: Any, data: bytes, unsafe: list[str]) -> tuple[str, str] | None:
    import io
    import pydoc

    if unsafe:
        torch.serialization.clear_safe_globals()
    names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
    allowed: list[Any] = [(pydoc.locate(name), name) for name in names if name not in unsafe]
    with torch.serialization.safe_globals(allowed):
        loaded, x, result, expected = torch.load(io.BytesIO(data), weights_only=True)
    if [part.hex() for part in output_bytes(result)] != expected:
        return "loads-other-bytes", "the tensor has other bytes in a fresh process"
    if loaded is None:
        return None
    if output_bytes(loaded(x)) != output_bytes(quantize(x)):
        return "loaded-gives-other-bytes", "the quantizer gives other bytes in a fresh process"
    if loaded == quantize and quantize.__hash__ and hash(loaded) != hash(quantize):
        return (
            "keeps-old-hash",
            "the quantizer keeps the hash that it had in the process that saved it",
        )
    return None


def contents(quantize: Any, x: torch.Tensor, is_object: bool) -> list[Any]:
    """A checkpoint holds a quantizer object, but never a function."""
    import copy

    result = (copy.copy(quantize) if is_object else quantize)(x)
    return [quantize if is_object else None, x, result, [p.hex() for p in output_bytes(result)]]


def _if_unsaveable(quantizer: Quantizer) -> Status:
    """The status if the result cannot be saved. `SKIP` if it holds none of the library's types."""
    if quantizer.subject.family == "object":
        return Status.FAIL
    result = quantizer.result(quantizer.plain)
    if type(result) is SimpleNamespace:
        result = vars(result)
    if type(result) is dict:
        result = tuple(result.values())
    items = result if type(result) in (tuple, list) else [result]
    own = [item for item in items if type(item).__module__ not in ("torch", "numpy", "builtins")]
    if not own:
        return Status.SKIP
    # A tensor must be saveable, for a state_dict. A plain container of outputs need not be.
    return Status.FAIL if any(isinstance(item, torch.Tensor) for item in own) else Status.WARN


@quantizer_check(
    "pickle.quantizer",
    why="Data loaders, `deepcopy` of a model and spawned workers all copy its quantizers.",
    remedy="Keep every setting in the pickled state, and leave compiled kernels out of it.",
    skip_reason=unless_object,
)
def quantizer_copies(quantizer: Quantizer) -> Iterator[Finding]:
    """A pickled or copied quantizer gives the bytes of the original."""
    found = list(
        properties.compare_bytes(
            quantizer, survives_copying, "(2, 3, 4, 5)", doing="copying it", step="copying"
        )
    )
    yield from found or properties.compare_bytes(
        quantizer,
        survives_copying,
        "(0, 1)",
        doing="pickling it at protocols 0 and 1",
        step="protocols-0-1",
        on_error=lambda error: Status.WARN,
    )


@quantizer_check(
    "pickle.quantized_tensor",
    why="A tensor subclass that loses its scales or its element type loads with wrong values.",
    remedy="Make `__reduce_ex__` return a module-level function, the codes, the scales and the "
    "settings.",
)
def tensor_copies(quantizer: Quantizer) -> Iterator[Finding]:
    """A saved or copied quantized tensor keeps its type, its bytes and its values."""
    if (status := _if_unsaveable(quantizer)) is Status.SKIP:
        yield _PLAIN_RESULT
        return
    yield from properties.check_property(
        quantizer,
        tensor_survives_copying,
        doing="copying its result",
        step="copying-result",
        on_error=lambda error: status,
    )


@quantizer_check(
    "pickle.quantizer_weights_only",
    why="That is how `torch.load` reads every checkpoint by default.",
    remedy="Make `__reduce__` return module-level classes or functions and plain arguments, store "
    "no hash, and call `torch.serialization.add_safe_globals` on import.",
)
def checkpoint(quantizer: Quantizer) -> Iterator[Finding]:
    """A checkpoint of a quantizer and its tensor loads with `weights_only=True` in a fresh
    process, given the library's own globals.
    """
    subject, context = quantizer.subject, quantizer.context
    is_object = subject.family == "object"
    if (unsaveable := _if_unsaveable(quantizer)) is Status.SKIP:
        yield _PLAIN_RESULT
        return
    if is_object and quantizer.detected and quantizer.detected.is_stochastic:
        yield STOCHASTIC
        return
    if not context.attempt("saving it", _repro(quantizer, []), cause="saving"):
        return
    unsafe: list[str] = []
    try:
        new = repros.evaluate(subject, subject.expr) if is_object else subject.obj
        saved = TorchFile.of(contents(new, quantizer.tensor(quantizer.unpadded), is_object))
        if unsafe := saved.unsafe(subject.spec.target.partition(":")[0]):
            problem = unsafe_globals(unsafe)
        else:
            problem = context.in_fresh_interpreter(
                load_elsewhere,
                hash_seed=_HASH_SEED,
                spec=subject.spec.to_json(),
                name=subject.name,
                data=base64.b64encode(saved.data).decode(),
            )
    except WorkerDied as death:
        problem = "crash:loading", f"loading it in a fresh process {death}"
    except Exception as error:
        problem = "save-raises", f"torch.save raises {describe(error)}"
    if problem:
        status = unsaveable if problem[0] == "save-raises" else Status.FAIL
        yield Finding(status, problem[1], cause=problem[0], repro=_repro(quantizer, unsafe))
    elif saved.needed:
        yield needs_allow_list(saved.needed)


def load_elsewhere(spec: dict[str, Any], name: str, data: str) -> tuple[str, str] | None:
    try:
        return loads_weights_only(subject_named(spec, name).obj, base64.b64decode(data), [])
    except Exception as error:
        return "load-raises", f"weights_only loading in a fresh process raises {load_error(error)}"


def _repro(quantizer: Quantizer, unsafe: list[str]) -> str:
    is_object = quantizer.subject.family == "object"
    load = f"raise SystemExit(loads_weights_only(quantize, sys.stdin.buffer.read(), {unsafe!r}))"
    child = repros.program(
        quantizer.subject, ["import sys", load], [output_bytes, loads_weights_only]
    )
    body = [
        "import io, os, subprocess, sys",
        *quantizer.source(quantizer.unpadded),
        f"torch.save(contents(quantize, x, {is_object}), file := io.BytesIO())",
        f"child = {child!r}",
        'env = {**os.environ, "PYTHONHASHSEED": "random"}',
        'subprocess.run([sys.executable, "-c", child], input=file.getvalue(), env=env, check=True)',
    ]
    return repros.program(quantizer.subject, body, [output_bytes, contents])


CHECKS = (quantizer_copies, tensor_copies, checkpoint)
