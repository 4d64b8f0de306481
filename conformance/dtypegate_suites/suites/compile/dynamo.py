"""Helpers for `torch.compile`, including the suites' uses of its private API."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

from dtypegate.authoring import Check, Context, Finding, UsageError, headline, reason_behind

#: For `Check.needs`: importing Dynamo takes seconds, so the worker does it before it forks.
MODULES = ("torch", "torch._dynamo")

#: A value for Inductor's `cpp.simdlen` that no instruction set has, which forces scalar code.
SCALAR = 1

#: For repros. One graph per member is normal, but by default Dynamo stops after eight.
RAISE_RECOMPILE_LIMIT = (
    "torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 2048"
)

NOT_COMPILED = (
    "torch.compile compiles nothing here, so nothing is checked. Look for what switches it off, "
    "such as `torch._dynamo.config.disable` or `torch.compiler.set_stance`."
)


def requiring_dynamo(check: Check) -> Check:
    """Make the check an error if Dynamo is off, since eager code would always agree with itself."""
    probe = check.run
    assert probe is not None

    def run(subject: Any, context: Context) -> Iterable[Finding]:
        _require_compiling()
        return probe(subject, context)

    return dataclasses.replace(check, run=run)


@functools.cache
def _require_compiling() -> None:
    import torch

    graphs = []

    def count(graph: Any, inputs: object) -> Any:
        graphs.append(graph)
        return graph.forward

    with clean_slate():
        torch.compile(lambda x: x + 1, backend=count)(torch.zeros(1))
    if not graphs:
        raise UsageError(NOT_COMPILED)


@contextlib.contextmanager
def clean_slate() -> Iterator[None]:
    """Clear the cached graphs, and allow one graph per member."""
    from unittest import mock

    import torch
    import torch._dynamo

    torch.compiler.reset()
    config = torch._dynamo.config
    limits = ("recompile_limit", "accumulated_recompile_limit")
    with (
        config.patch({name: 2048 for name in limits if hasattr(config, name)}),
        # Dynamo flushes the CPU's caches to time each graph's guards: most of a small compilation.
        mock.patch("torch._dynamo.guards.profile_guard_manager", lambda *_: 0.0, create=True),
    ):
        yield


def reason_for(error: Exception) -> tuple[str, str]:
    """Dynamo's short name for a graph break, and its explanation if it gives one."""
    return headline(error).removeprefix("Unsupported: "), reason_behind(error)


@contextlib.contextmanager
def no_probing_for_scalar_code() -> Iterator[None]:
    """Skip Inductor's slow search for the CPU's vector instructions when it is to use none."""
    try:
        from torch._inductor import config, cpu_vec_isa

        probe = cpu_vec_isa.valid_vec_isa_list
    except (ImportError, AttributeError):
        yield
        return

    def unless_scalar() -> list[Any]:
        # The subject may compile code of its own meanwhile, with the default options.
        return [] if config.cpp.simdlen == SCALAR else probe()

    vars(cpu_vec_isa)["valid_vec_isa_list"] = unless_scalar
    try:
        yield
    finally:
        cpu_vec_isa.valid_vec_isa_list = probe


def warm_up() -> None:
    """The first compilation spends another second on imports, so do it before forking."""
    import torch

    torch.compile(lambda x: x + 1, backend="eager")(torch.zeros(1))


# Repros quote the next two functions.


def custom_op_calls(function: Any, x: Any, compiled: bool) -> list[tuple[Any, Any, Any, Any]]:
    """Each custom op that `function(x)` reaches: the op, its arguments and its outputs."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    calls = []

    class Recorder(TorchDispatchMode):  # type: ignore[no-untyped-call]
        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = ()) -> Any:
            if any(each is not torch.Tensor for each in types):
                return NotImplemented  # the subclass goes first, and its ops come back here
            outputs = op(*args, **dict(kwargs or {}))
            if op.namespace not in ("aten", "prim", "prims", "profiler", "c10d"):
                calls.append((op, args, dict(kwargs or {}), outputs))
            return outputs

    def recording(function: Any, example: Any = None) -> Any:
        def run(*args: Any) -> Any:
            with Recorder():  # type: ignore[no-untyped-call]
                return function(*args)

        return run

    if compiled:
        torch.compiler.reset()
        torch.compile(lambda x: function(x), backend=recording, dynamic=False)(x)
    else:
        recording(function)(x)
    return calls


def real_and_fake(op: Any, args: Any, kwargs: Any, outputs: Any) -> list[list[Any]] | None:
    """The op's outputs and those of its fake, each as a flat list. None if it has no fake."""
    import torch
    from torch._subclasses.fake_tensor import FakeTensorMode, UnsupportedOperatorException
    from torch.fx.experimental.symbolic_shapes import ShapeEnv
    from torch.utils._pytree import tree_leaves, tree_map_only

    mode = FakeTensorMode(allow_fallback_kernels=False, shape_env=ShapeEnv(), static_shapes=True)
    args, kwargs = tree_map_only(torch.Tensor, mode.from_tensor, (args, kwargs))
    try:
        with mode, torch.no_grad():
            return [tree_leaves(outputs), tree_leaves(op(*args, **kwargs))]
    except RuntimeError as error:
        if isinstance(error, UnsupportedOperatorException) or "no fake impl" in str(error):
            return None
        raise
