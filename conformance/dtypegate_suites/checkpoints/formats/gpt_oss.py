"""gpt-oss's MXFP4: stacked experts, with the 16 bytes of each block in a dimension of their own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from dtypegate_suites.checkpoints.formats.common import scaled
from dtypegate_suites.checkpoints.names import Patterns
from dtypegate_suites.checkpoints.scheme import Declaration, Part, strings
from dtypegate_suites.oracle.formats import E2M1
from dtypegate_suites.oracle.storage import E8M0_SCALE, Block

SCHEME = scaled(Part("blocks", ("U8",), 4), Block(1, 32), E2M1, E8M0_SCALE, scales="scales")


def is_first_release(tensors: Iterable[str]) -> bool:
    """Whether these are gpt-oss's original files, whose config does not name the format."""
    return any(name.endswith((".mlp1_weight.blocks", ".mlp2_weight.blocks")) for name in tensors)


def read(config: dict[str, Any]) -> Declaration:
    return Declaration(
        writer="gpt-oss",
        scheme_of=lambda name, parts: SCHEME,
        excluded=Patterns(strings(config, "modules_to_not_convert"), by_parts=True),
        demands=lambda name, weight: len(weight.shape) == 3 and name.endswith("_proj"),
    )
