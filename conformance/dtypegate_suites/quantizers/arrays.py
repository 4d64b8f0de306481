"""The array libraries, views, ranks and torch modes that a quantizer is tested with.

Each is source text over `x`, so that a repro does exactly what the check did.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from dtypegate.authoring import SubjectSpec

BROADCAST = "one row broadcast"


class ArrayKind(NamedTuple):
    imports: str
    #: From a float32 NumPy array to the dtype named `{dtype}`.
    convert: str
    #: Views with other strides. The gaps hold large values, so a stray read shows.
    strided: Mapping[str, str]
    misaligned: Mapping[str, str]
    #: The module that provides bfloat16, if the library has none of its own.
    bfloat16_from: str = ""

    @property
    def views(self) -> dict[str, str]:
        return {**self.strided, **self.misaligned}


def _views(join: str, gap: str, transposed: str, broadcast: str) -> dict[str, str]:
    wider = f"{join}([x, {gap}], axis=1)"
    return {
        "a transposed view": transposed,
        "a slice of wider rows": f"{wider}[:, : x.shape[1]]",
        "rows an odd distance apart": f"{join}([x, {gap}[:, :1]], axis=1)[:, :-1]",
        "every other column": f"{join}([x[..., None], {gap}[..., None]], axis=2)[:, :, 0]",
        BROADCAST: broadcast,
    }


def _offsets(pad: str) -> dict[str, str]:
    return {f"a storage offset of {n}": pad.format(n=n) for n in (1, 2, 4)}


KINDS = {
    "torch": ArrayKind(
        "torch",
        "torch.tensor(x).to(torch.{dtype})",
        _views(
            "torch.cat",
            "torch.full_like(x, 6e4)",
            "x.t().contiguous().t()",
            "x[:1].clone().expand_as(x)",
        ),
        _offsets("torch.nn.functional.pad(x.flatten(), ({n}, 8), value=6e4)[{n}:-8].view_as(x)"),
    ),
    "numpy": ArrayKind(
        "numpy",
        'x.astype("{dtype}")',
        _views(
            "numpy.concatenate",
            "numpy.full_like(x, 6e4)",
            "numpy.asfortranarray(x)",
            "numpy.broadcast_to(x[:1].copy(), x.shape)",
        ),
        _offsets("numpy.pad(x.ravel(), ({n}, 8), constant_values=6e4)[{n}:-8].reshape(x.shape)"),
        "ml_dtypes",
    ),
    "jax": ArrayKind("jax.numpy", 'jax.numpy.asarray(x).astype("{dtype}")', {}, {}),
    "mlx": ArrayKind(
        "mlx.core",
        "mlx.core.array(x).astype(mlx.core.{dtype})",
        _views(
            "mlx.core.concatenate",
            "mlx.core.full(x.shape, 6e4, x.dtype)",
            "mlx.core.contiguous(x.T).T",
            "mlx.core.broadcast_to(x[:1], x.shape)",
        ),
        _offsets(
            "mlx.core.pad(x.flatten(), ({n}, 8), constant_values=6e4)[{n}:-8].reshape(x.shape)"
        ),
    ),
}


def input_kind(spec: SubjectSpec) -> str:
    """An op's arguments are made in torch, and converted as the kernel is called."""
    return "torch" if spec.op else spec.array or "torch"


#: The same rows in more dimensions. The number of rows must be a multiple of 3.
RANKS = {
    "three dimensions": "x.reshape(3, -1, x.shape[1])",
    "four dimensions": "x.reshape(3, 1, -1, x.shape[1])",
}
PERMUTED = "three dimensions, permuted"
RANKS[PERMUTED] = "x.reshape(3, -1, x.shape[1]).transpose(0, 1).contiguous().transpose(0, 1)"


class Mode(NamedTuple):
    """A state of torch in which a quantizer is called."""

    id: str
    text: str
    statement: str = ""
    #: A context manager, for the device `{device}`.
    context: str = ""


#: Calls with no mode run in deterministic mode, where `torch.empty` returns junk.
DEFAULT_MODE = Mode("default", "in torch's default mode")
MODES = (
    DEFAULT_MODE,
    Mode("requires_grad", "with requires_grad", "x.requires_grad_()"),
    Mode("no_grad", "under no_grad", context="torch.no_grad()"),
    Mode("inference_mode", "under inference_mode", context="torch.inference_mode()"),
    Mode(
        "autocast", "under bfloat16 autocast", context='torch.autocast("{device}", torch.bfloat16)'
    ),
    Mode("autocast", "under float16 autocast", context='torch.autocast("{device}", torch.float16)'),
    *(
        Mode(
            "default_dtype",
            f"with the default dtype {name}",
            f"torch.set_default_dtype(torch.{name})",
        )
        for name in ("bfloat16", "float64")
    ),
)
