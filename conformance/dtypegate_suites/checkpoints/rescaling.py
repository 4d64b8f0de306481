"""AWQ and SmoothQuant multiply each channel of a weight by a factor, and divide its neighbour's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dtypegate.authoring import Status
from dtypegate_suites.checkpoints import names
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.oracle.elements import Array

# These feed a non-linearity or the residual stream, so their outputs cannot be rescaled.
_KEEP_OUTPUTS = {
    *("q_proj", "k_proj", "o_proj", "out_proj", "gate_proj", "down_proj", "w1", "w2"),
    *("fc2", "dense_4h_to_h", "lm_head"),
}
# These read a norm of their own block, and only that norm can cancel factors on their inputs.
_READ_A_NORM = {"q_proj", "k_proj", "qkv_proj", "gate_proj", "gate_up_proj", "w1"}
# Two paths from one input, on which the factors have the same product.
_PATHS = (
    (("q_proj",), ("k_proj",)),
    (("q_proj",), ("v_proj", "o_proj")),
    (("gate_proj",), ("up_proj", "down_proj")),
    (("w1",), ("w3", "w2")),
)
# The last outputs of the first are the last inputs of the second, even where heads share values.
_FEEDS = {
    **dict.fromkeys(("v_proj", "qkv_proj"), "o_proj"),
    **dict.fromkeys(("up_proj", "gate_up_proj"), "down_proj"),
    "w3": "w2",
    "fc1": "fc2",
}
_LAST_CHANNELS = 32
# No method rescales a whole layer by more than this. An inverted scale does.
_MOST_GAIN = 1000.0
_MOST_IMBALANCE = 1.5


def may_scale_rows(layer: str) -> bool:
    return names.leaf(layer) not in _KEEP_OUTPUTS


def reads_a_norm(layer: str) -> bool:
    is_usual = bool(names.block(layer)) and not names.is_cross_attention(layer)
    return is_usual and names.leaf(layer) in _READ_A_NORM


def ends_a_path(layer: str) -> bool:
    return names.leaf(layer) in _FEEDS.values()


def cancelling_factors(norm: Array, original: Array) -> list[Array]:
    """The input factors that cancel a changed norm: plain, and for Gemma's `1 + weight`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = [(original + offset) / (norm + offset) for offset in (0, 1)]
    return [np.nan_to_num(each, nan=1, posinf=0, neginf=0) for each in ratios]


def along_rows(values: Array, weights: Array) -> Array:
    """For each row, the positive factor that takes the weights nearest to the values."""
    norms = np.einsum("ij,ij->i", weights, weights)
    factors = np.einsum("ij,ij->i", values, weights) / norms
    return np.where(norms > 0, np.maximum(factors, 0), 1).astype(np.float32)


class Fit(NamedTuple):
    rows: Array
    columns: Array
    #: False where some channels were rounded to zero, so that their factors are not known.
    is_exact: bool


def fit(values: Array, weights: Array, rows_too: bool) -> Fit | None:
    """Fit row and column factors. None if no plausible ones bring the weights near the values."""
    rows = np.ones(len(weights), np.float32)
    for _ in range(4 if rows_too else 1):
        # Weight the rows equally, so that a few large ones do not dominate.
        shares = 1 / np.where(rows > 0, rows, np.inf)[:, None]
        columns = along_rows((values * shares).T, (weights * (shares > 0)).T)
        if rows_too:
            rows = along_rows(values, weights * columns)
    moved = weights * rows[:, None] * columns
    left, plain = np.square(values - moved), np.square(values - weights)
    if not (1 / _MOST_GAIN < gain(rows, columns) < _MOST_GAIN and left.sum() < 0.9 * plain.sum()):
        return None
    is_lost = (left.sum(0) >= 0.5 * np.square(moved).sum(0)) & weights.any(0)
    return Fit(rows, columns, bool(is_lost.mean() < 0.02))


class Factors(NamedTuple):
    """A summary of a layer's factors, for comparing them with its neighbours'."""

    #: What the whole weight was multiplied by.
    gain: float = 1.0
    #: The factors of the last outputs and inputs.
    rows: Array = np.ones(_LAST_CHANNELS, np.float32)
    columns: Array = rows

    @classmethod
    def of(cls, rows: Array, columns: Array) -> Factors:
        last = (each[-_LAST_CHANNELS:].copy() for each in (rows, columns))
        return cls(gain(rows, columns), *last)


def gain(*factors: Array) -> float:
    """The geometric mean of what the factors do to a weight."""
    logs = (np.log(each[each > 0]) for each in factors)
    return float(np.exp(sum(float(each.mean()) if each.size else -math.inf for each in logs)))


def unbalanced(known: Mapping[str, tuple[Factors, float]], status: Status) -> Iterator[Fault]:
    """Find factors that do not cancel between layers, as when a fit has hidden a wrong scale.

    Each layer comes with its error, which is also the noise in its factors.
    """
    for parent in dict.fromkeys(name.rpartition(".")[0] for name in known):
        fault = next(_of_layers(parent, known), None) or next(_of_channels(parent, known), None)
        if fault:
            yield fault._replace(status=status)


def _of_layers(parent: str, known: Mapping[str, tuple[Factors, float]]) -> Iterator[Fault]:
    for first, second in _PATHS:
        one, other = ([f"{parent}.{each}" for each in path] for path in (first, second))
        if not all(name in known for name in (*one, *other)):
            continue
        ours, theirs = (math.prod(known[name][0].gain for name in path) for path in (one, other))
        most = min(_MOST_IMBALANCE, 1.2 + 2 * max(known[name][1] for name in (*one, *other)))
        if not ours / most <= theirs <= ours * most:
            text = (
                f"in {parent}, {first[0]} is rescaled by {ours:.3g} and "
                f"{' with '.join(second)} by {theirs:.3g}; smoothing would give both the same"
            )
            yield Fault("unbalanced", [*one, *other], text)


def _of_channels(parent: str, known: Mapping[str, tuple[Factors, float]]) -> Iterator[Fault]:
    for first, second in _FEEDS.items():
        pair = [f"{parent}.{first}", f"{parent}.{second}"]
        if not all(name in known for name in pair):
            continue
        (before, error), (after, other_error) = (known[name] for name in pair)
        products = before.rows * after.columns if before.rows.size == after.columns.size else None
        if products is None or not (logs := np.log(products[products > 0])).size:
            continue
        spread = float(np.median(np.abs(logs - np.median(logs))))
        if spread > 0.05 + 0.4 * max(error, other_error):
            text = (
                f"in {parent}, the factors on the outputs of {first} and on the inputs of {second} "
                f"do not cancel: a typical channel is off by {math.expm1(spread):.0%}"
            )
            remedy = "Save the scales that the codes were made with, and any pre_quant_scale."
            yield Fault("unbalanced-channels", pair, text, remedy=remedy)
