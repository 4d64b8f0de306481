"""The compile checks of quantize functions and quantizer objects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Finding, Status
from dtypegate_suites.quantizers.arrays import DEFAULT_MODE
from dtypegate_suites.quantizers.errors import Malformed, Raised, SizeMismatch
from dtypegate_suites.quantizers.lazy import cases, properties, torch, variants
from dtypegate_suites.quantizers.raw import named_parts, output_bytes
from dtypegate_suites.quantizers.records import pins_bytes, quantizer_check, unless_object
from dtypegate_suites.suites.compile import dynamo

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.calling import Quantizer
    from dtypegate_suites.quantizers.cases import Case

_NEEDS = (*dynamo.MODULES, "numpy")
# With an empty cache, Inductor spends longer probing vector instructions and precompiling headers
# than on the kernel. Neither changes the arithmetic.
# `cpp.vec_isa_ok` will not do: the first compilation in a process fixes its effect, so the cache
# fills with code that other processes cannot build.
_QUICK_INDUCTOR = {"cpp.simdlen": dynamo.SCALAR, "cpp_cache_precompile_headers": False}


def is_one_graph(quantize: Any, x: torch.Tensor) -> None:
    torch.compiler.reset()
    torch.compile(lambda x: quantize(x), fullgraph=True, backend="eager")(x)


def matches_eager(
    quantize: Any, x: torch.Tensor, settings: dict[str, Any]
) -> tuple[str, str] | None:
    torch.compiler.reset()
    compiled = torch.compile(lambda x: quantize(x), dynamic=False, **settings)
    for values in (x, x.flip(1) * 3):
        got, wanted = named_parts(compiled(values)), named_parts(quantize(values))
        for name in wanted:
            if output_bytes([got[name]]) != output_bytes([wanted[name]]):
                return (
                    "differs-from-eager",
                    f"under the {settings['backend']} backend the {name} differ from eager",
                )
    return None


def settles(quantize: Any, x: torch.Tensor) -> tuple[str, str] | None:
    graphs = []

    def count(graph: Any, inputs: Any) -> Any:
        graphs.append(graph)
        return graph.forward

    for what, inputs in (
        ("every call with new values", [x * (1 + step) for step in range(5)]),
        ("every new row count", [x.repeat(2 + step, 1) for step in range(5)]),
    ):
        torch.compiler.reset()
        compiled, counts = torch.compile(lambda x: quantize(x), backend=count), set()
        for values in inputs:
            compiled(values)
            counts.add(len(graphs))
        if len(counts) == len(inputs):
            return "recompiles", f"{what} compiles it again"
    return None


def keeps_quantizers_apart(quantize: Any, x: torch.Tensor, *others: Any) -> tuple[str, str] | None:
    torch.compiler.reset()
    compiled = torch.compile(lambda q, x: q(x), backend="eager", dynamic=False)
    for each in (quantize, *others, quantize):
        if output_bytes(compiled(each, x)) != output_bytes(each(x)):
            return (
                "stale-graph",
                "a compiled function gives one quantizer the bytes of another: a stale graph",
            )
    return None


@quantizer_check(
    "compile.quantizer_graph",
    why="A graph break splits the model's graph at every layer that quantizes.",
    remedy="Use `torch.where` for branches on values, or wrap the kernel in a custom op.",
    severity="warn",
    needs=_NEEDS,
)
def graph(quantizer: Quantizer) -> Iterator[Finding]:
    """A quantizer compiles as one graph."""
    reasons: list[str] = []

    def note(error: Exception) -> Status:
        reasons.extend(filter(None, dynamo.reason_for(error)))
        return Status.WARN

    for finding in properties.check_property(
        quantizer, is_one_graph, doing="compiling it", step="tracing", on_error=note
    ):
        message = f"the graph breaks: {'. '.join(reasons)}"
        yield replace(finding, message=message, cause="quantizer-graph-break")


@quantizer_check(
    "compile.quantizer_bytes",
    why="Inductor fuses and reorders arithmetic, so a compiled model quantizes differently "
    "from the one that was tested.",
    remedy="Make the quantizer a `torch.library` op, which the compiler leaves alone.",
    needs=_NEEDS,
)
def same_bytes(quantizer: Quantizer) -> Iterator[Finding]:
    """A compiled quantizer gives the same bytes as in eager mode, or equally accurate ones."""
    options = {key: value for key, value in _QUICK_INDUCTOR.items() if _is_option(key, value)}
    plain = quantizer.unpadded
    with dynamo.no_probing_for_scalar_code():
        found = _compiled(quantizer, plain, backend="inductor", options=options)
    if any(finding.status is not Status.PASS for finding in found):
        # If tracing alone shows the fault, that repro is simpler and needs no C++ compiler.
        found = _compiled(quantizer, plain, backend="aot_eager") or found
    yield from found
    reported = {(finding.status, finding.cause) for finding in found}
    ragged = cases.noise((plain.shape[0] + 3, plain.shape[1] + 14), plain.dtype)
    odd = [replace(case, view="a transposed view") for case in (ragged, plain)]
    if not any(finding.status is Status.FAIL for finding in found):
        for case in filter(quantizer.takes, [odd[0], ragged, odd[1]]):
            more = _compiled(quantizer, case, backend="aot_eager")
            yield from (each for each in more if (each.status, each.cause) not in reported)
            if more or case is not ragged:
                break


def _compiled(quantizer: Quantizer, case: Case, **settings: Any) -> list[Finding]:
    backend = settings["backend"]
    doing = f"compiling with {backend}" + ("" if case is quantizer.unpadded else f" for {case}")
    found = list(
        properties.check_property(
            quantizer,
            matches_eager,
            repr(settings),
            doing=doing,
            step=backend,
            case=case,
            is_whole=quantizer.keeps_state,
            on_error=_status_of,
        )
    )
    if (
        not found
        or found[0].cause != "differs-from-eager"
        or not _is_as_sound(quantizer, case, settings)
    ):
        return found
    if not pins_bytes(quantizer.subject.spec):
        return [
            Finding(
                Status.PASS,
                f"under the {backend} backend its bytes differ from eager, but are as accurate",
            )
        ]
    return [
        replace(
            found[0], status=Status.WARN, message=f"{found[0].message}, though both are accurate"
        )
    ]


def _is_as_sound(quantizer: Quantizer, case: Case, settings: dict[str, Any]) -> bool:
    """Whether the compiled function breaks only laws on values that the eager one breaks too."""
    from dtypegate_suites.quantizers.by_values import laws

    if (known := quantizer.detected) is None:
        return False
    quantize = quantizer.whole.obj
    torch.compiler.reset()
    function = torch.compile(lambda x: quantize(x), dynamic=False, **settings)
    compiled = quantizer.bound_to(replace(quantizer.binding, instead=function))
    # Deterministic mode would trigger another compilation.
    trials = [
        replace(each, mode=DEFAULT_MODE)
        for each in (case, case.with_values(case.values[:, ::-1] / 4))
    ]
    try:
        causes = [
            {v.cause for each in trials for v in laws.violations(known.read(each, q(each)))}
            for q in (compiled, quantizer)
        ]
    except (Raised, Malformed, SizeMismatch):
        return False
    return causes[0] <= causes[1]


@quantizer_check(
    "compile.quantizer_recompiles",
    why="After eight compilations torch gives up, and runs the function eagerly for good.",
    remedy="Keep changing state in tensors, and do not loop or index in Python by a size.",
    needs=_NEEDS,
)
def recompiles(quantizer: Quantizer) -> Iterator[Finding]:
    """New values or a new row count do not make `torch.compile` recompile on every call."""
    doing = "compiling it for several shapes"
    for finding in properties.check_property(
        quantizer, settles, doing=doing, step="several-shapes", on_error=_status_of
    ):
        # It costs time, and changes no value.
        is_slow = finding.cause == "recompiles" and not pins_bytes(quantizer.subject.spec)
        yield replace(finding, status=Status.WARN) if is_slow else finding


@quantizer_check(
    "compile.quantizer_argument",
    why="A guard that misses the dtype silently reuses the graph of another quantizer.",
    remedy="Keep settings as plain ints and strings, which Dynamo guards by value.",
    skip_reason=unless_object,
    needs=_NEEDS,
)
def argument(quantizer: Quantizer) -> Iterator[Finding]:
    """A compiled function that takes a quantizer as an argument gives that quantizer's bytes."""
    if others := variants.other_settings(quantizer, most=2):
        doing = "passing it to a compiled function"
        yield from properties.compare_bytes(
            quantizer,
            keeps_quantizers_apart,
            *others,
            doing=doing,
            step="passing-it",
            on_error=_status_of,
        )
    else:
        yield Finding(Status.SKIP, "the target has no dtype, flag or option argument to vary")


def _is_option(key: str, value: int) -> bool:
    try:
        torch.compile(lambda: None, options={key: value})
    except RuntimeError:
        return False
    return True


def _status_of(error: Exception) -> Status:
    """An error inside the compiler, such as a missing g++, is not the subject's fault."""
    return Status.WARN if type(error).__module__.startswith("torch.") else Status.FAIL


# The slowest comes first, so that the others run beside it.
CHECKS = (same_bytes, graph, recompiles, argument)
