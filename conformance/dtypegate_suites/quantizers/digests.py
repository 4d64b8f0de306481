"""Digests of what a quantizer gives, as snapshots keep them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from dtypegate.authoring import Context, Finding, Status

# Digests are comparable only under the same number. Raise it when an input generator changes.
_INPUTS_VERSION = 1
INCOMPARABLE = Finding(
    Status.SKIP, "the two sides were recorded on other inputs or devices: take the snapshot again"
)


def conditions(context: Context) -> str:
    return f"inputs {_INPUTS_VERSION} on {context.device}"


def digest_of(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()[:16]
