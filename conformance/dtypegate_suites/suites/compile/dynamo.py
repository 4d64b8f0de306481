"""The suites' only use of torch's private API, each with a fallback."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from dtypegate.authoring import headline, reason_behind

#: For `Check.needs`: importing Dynamo takes seconds, so the worker does it before it forks.
MODULES = ("torch", "torch._dynamo")

#: For Inductor's `cpp.simdlen`: a width that no vector instruction has.
SCALAR = 1

#: For repros: one graph a member is normal, and Dynamo gives up after eight by default.
RAISE_RECOMPILE_LIMIT = (
    "torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 2048"
)


@contextlib.contextmanager
def clean_slate() -> Iterator[None]:
    """No cached graphs, and room for one graph a member."""
    import torch
    import torch._dynamo

    torch.compiler.reset()
    config = torch._dynamo.config
    limits = ("recompile_limit", "accumulated_recompile_limit")
    with config.patch({name: 2048 for name in limits if hasattr(config, name)}):
        yield


def reason_for(error: Exception) -> tuple[str, str]:
    """Dynamo's short name for a graph break, and its explanation if it gives one."""
    return headline(error).removeprefix("Unsupported: "), reason_behind(error)


@contextlib.contextmanager
def no_probing_for_scalar_code() -> Iterator[None]:
    """Inductor spends seconds finding the CPU's vector instructions even when it is to use none."""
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
    """The first compilation imports for another second."""
    import torch

    torch.compile(lambda x: x + 1, backend="eager")(torch.zeros(1))
