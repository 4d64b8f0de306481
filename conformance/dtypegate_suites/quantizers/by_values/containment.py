"""Checking that NaN or infinity in one block changes no other block, and that NaN is kept."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.quantizers.by_values.findings import repro
from dtypegate_suites.quantizers.by_values.reading import Reading
from dtypegate_suites.quantizers.cases import Position, literal, varied
from dtypegate_suites.quantizers.causes import NAN_LOSS_ALLOWED
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised, SizeMismatch

if TYPE_CHECKING:
    from dtypegate_suites.quantizers.judged import Judged

# A finite outlier, large enough to change any scale that depends on it.
_LARGE = 8192.0


def judge_containment(judged: Judged) -> Iterator[Finding]:
    found: dict[str, Finding] = {}
    for dtype in judged.quantizer.all_dtypes:
        try:
            for finding in _poisoned(judged, judged.read(varied(judged.shape, dtype))):
                found.setdefault(finding.cause, finding)
        except Crashed:
            break
        except (Raised, Malformed, SizeMismatch) as error:
            refusal = Finding(
                Status.WARN,
                f"it refuses NaN or infinity: {error}",
                cause="refuses:non-finite",
                law="Refusing an input is safe, but one overflow then stops the whole batch.",
                remedy="If such input can occur, give its block a NaN scale instead of raising.",
            )
            found.setdefault(refusal.cause, refusal)
    return iter(found.values())


def _poisoned(judged: Judged, clean: Reading) -> Iterator[Finding]:
    rows, columns = judged.shape
    places = [(0, 0), (rows - 1, columns - 1), (rows // 2 + 1, columns // 2 + 5)]
    moved = _changed(clean, judged.read(clean.case.edited((0, 0), _LARGE)), (0, 0))
    shares_a_scale = judged.format.two_level or moved.mean() > 0.1
    for at, special in itertools.product(places, (np.nan, np.inf, -np.inf)):
        reading = judged.read(clean.case.edited(at, special))
        if not shares_a_scale and (changed := _changed(clean, reading, at)).any():
            yield _spreads(judged, clean, reading, at, np.argwhere(changed)[0])
        if np.isnan(reading.x[at]) and np.isnan(special) and np.isfinite(reading.y[at]):
            yield NAN_LOSS_ALLOWED.finding(
                Status.WARN,
                f"NaN comes back as a finite value: NaN at x[{at[0]}, {at[1]}] dequantizes "
                f"to {reading.y[at]:.6g}",
                repro=repro(
                    judged.quantizer,
                    reading,
                    [f'assert not numpy.isfinite(got[{at[0]}, {at[1]}]), "NaN is lost"'],
                ),
            )


def _spreads(
    judged: Judged, clean: Reading, reading: Reading, at: Position, place: Array
) -> Finding:
    there, here = (int(place[0]), int(place[1])), f"[{place[0]}, {place[1]}]"
    was, now = clean.y[there], reading.y[there]
    # Allow half the change, so that the repro passes once fixed, whatever the last bits.
    bound = abs(now - was) / 2 if np.isfinite(now) else clean.amax
    test = f"assert abs(got{here} - {literal(was)}) <= {bound:.6g}, got{here}"
    return Finding(
        Status.FAIL,
        f"{reading.case.values[at]} at x[{at[0]}, {at[1]}] changes another block: "
        f"x{here} comes back as {now:.6g}, not {was:.6g}",
        cause="spreads",
        repro=repro(judged.quantizer, reading, [test]),
    )


def _changed(clean: Reading, other: Reading, at: Position) -> Array:
    """The elements outside the block of `at` whose decoded values changed."""
    slack = clean.spread(clean.block_amax) / 2 if clean.detected.is_stochastic else 0
    with np.errstate(invalid="ignore"):
        changed = np.asarray(~(np.abs(other.y - clean.y) <= slack) & np.isfinite(clean.y))
    changed[clean.tiling.block_at(at)] = False
    if clean.output.target:  # a norm carries one element's change along its row
        changed &= ~clean.spread(clean.tiling.block_max(other.x != clean.x))
    return changed
