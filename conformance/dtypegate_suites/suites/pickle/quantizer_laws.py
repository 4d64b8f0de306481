"""The worker's side of `quantizers`. Each law's source is also its repro."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

import torch

from dtypegate.authoring import (
    Finding,
    Status,
    WorkerDied,
    headline,
    listing,
    reason_side,
    subject_named,
)
from dtypegate_suites.suites.numerics.laws import output_bytes
from dtypegate_suites.suites.numerics.programs import program
from dtypegate_suites.suites.numerics.quantizer import Quantizer
from dtypegate_suites.suites.numerics.upholding import evaluate, on_quantizer, uphold
from dtypegate_suites.suites.pickle.allow_list import Checkpoint

_HASH_SEED = 1


def survives_copying(quantize: Any, x: torch.Tensor, protocols: tuple[int, ...]) -> str | None:
    import copy
    import pickle

    quantize(x)  # what a call leaves behind must be picklable too
    copies = {f"pickle protocol {p}": pickle.loads(pickle.dumps(quantize, p)) for p in protocols}
    copies["deepcopy"] = copy.deepcopy(quantize)
    by_value = any("__eq__" in vars(base) for base in type(quantize).__mro__[:-1])
    for way, other in copies.items():
        if type(other) is not type(quantize) or (by_value and other != quantize):
            return f"{way} gives a quantizer that does not equal the original"
    expected = output_bytes(quantize(x))
    for way, other in copies.items():
        if output_bytes(other(x)) != expected:
            return f"{way} gives a quantizer that gives other bytes"
    return None


def tensor_survives_copying(quantize: Any, x: torch.Tensor) -> str | None:
    import copy
    import io

    result = quantize(x)
    torch.save(result, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for way, other in (("torch.save", loaded), ("deepcopy", copy.deepcopy(result))):
        if type(other) is not type(result):
            return f"{way} gives a {type(other).__name__}, not a {type(result).__name__}"
        if output_bytes(other) != output_bytes(result):
            return f"{way} changes the tensor's codes or scales"
        if hasattr(result, "dequantize"):
            before, after = result.dequantize(), other.dequantize()
            if before.dtype != after.dtype or not torch.equal(before, after):
                return f"{way} changes what the tensor dequantizes to"
    return None


def loads_weights_only(quantize: Any, data: bytes, unsafe: list[str]) -> str | None:
    import io
    import pydoc

    names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
    allowed: list[Any] = [(pydoc.locate(name), name) for name in names if name not in unsafe]
    with torch.serialization.safe_globals(allowed):
        loaded, x, result, expected = torch.load(io.BytesIO(data), weights_only=True)
    if [part.hex() for part in output_bytes(result)] != expected:
        return "the tensor has other bytes in a fresh process"
    if output_bytes(loaded(x)) != output_bytes(quantize(x)):
        return "the quantizer gives other bytes in a fresh process"
    if loaded == quantize and quantize.__hash__ and hash(loaded) != hash(quantize):
        return "the quantizer keeps the hash that it had in the process that saved it"
    return None


def contents(quantize: Any, x: torch.Tensor) -> list[Any]:
    import copy

    result = copy.copy(quantize)(x)
    return [quantize, x, result, [part.hex() for part in output_bytes(result)]]


@on_quantizer
def quantizer_copies(quantizer: Quantizer) -> Iterator[Finding]:
    found = list(uphold(quantizer, survives_copying, "(2, 3, 4, 5)", doing="copying it"))
    yield from found or uphold(
        quantizer,
        survives_copying,
        "(0, 1)",
        doing="pickling it at protocols 0 and 1",
        on_error=lambda error: Status.WARN,
    )


@on_quantizer
def tensor_copies(quantizer: Quantizer) -> Iterator[Finding]:
    return uphold(quantizer, tensor_survives_copying, doing="copying its result")


@on_quantizer
def checkpoint(quantizer: Quantizer) -> Iterator[Finding]:
    subject, context = quantizer.subject, quantizer.context
    if not context.attempt("saving it", _repro(quantizer, [])):
        return
    unsafe: list[str] = []
    sides: dict[str, str] = {}
    try:
        new = evaluate(subject, subject.expr)
        saved = Checkpoint.of(contents(new, quantizer.plain.tensor(context.device)))
        if unsafe := saved.unsafe(subject.spec.target.partition(":")[0]):
            problem = f"weights_only loading needs {', '.join(unsafe)}, which is unsafe to allow"
        else:
            problem, sides = context.in_fresh_interpreter(
                load_elsewhere,
                hash_seed=_HASH_SEED,
                spec=subject.spec.to_json(),
                name=subject.name,
                data=base64.b64encode(saved.data).decode(),
            )
    except WorkerDied as death:
        problem = f"loading it in a fresh process {death}"
    except Exception as error:
        problem, sides = f"torch.save raises {headline(error)}", reason_side(error)
    if problem:
        yield Finding(Status.FAIL, problem, sides=sides, repro=_repro(quantizer, unsafe))
    elif saved.needed:
        yield Finding(
            Status.PASS,
            f"loads once torch.serialization.add_safe_globals has {listing(sorted(saved.needed))}",
            cause="the library's own globals must be allow-listed",
        )


def load_elsewhere(spec: dict[str, Any], name: str, data: str) -> tuple[str | None, dict[str, str]]:
    """The problem, if there is one, and its sides."""
    try:
        return loads_weights_only(subject_named(spec, name).obj, base64.b64decode(data), []), {}
    except Exception as error:
        inner = error.__context__ or error  # torch wraps it in a page of advice
        problem = f"weights_only loading in a fresh process raises {headline(inner)}"
        return problem, reason_side(inner)


def _repro(quantizer: Quantizer, unsafe: list[str]) -> str:
    load = f"raise SystemExit(loads_weights_only(quantize, sys.stdin.buffer.read(), {unsafe!r}))"
    child = program(quantizer.subject, ["import sys", load], [output_bytes, loads_weights_only])
    body = [
        "import io, os, subprocess, sys",
        *quantizer.plain.source(quantizer.context.device),
        "torch.save(contents(quantize, x), file := io.BytesIO())",
        f"child = {child!r}",
        'env = {**os.environ, "PYTHONHASHSEED": "random"}',
        'subprocess.run([sys.executable, "-c", child], input=file.getvalue(), env=env, check=True)',
    ]
    return program(quantizer.subject, body, [output_bytes, contents])
