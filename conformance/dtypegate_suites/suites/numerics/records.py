"""Check records for quantizers, whose code is imported only in a worker."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from dtypegate.authoring import Check, Context, Finding, QuantizerSubject, SubjectInfo


def quantizer_check(id: str, code: str, *arguments: str, **fields: Any) -> Check:
    """`code` is `module:function`, called with `arguments`, the subject and the context."""
    module, _, function = code.partition(":")
    load = partial(importlib.import_module, f"dtypegate_suites.suites.{module}")

    def run(subject: QuantizerSubject, context: Context) -> Iterator[Finding]:
        yield from getattr(load(), function)(*arguments, subject, context)

    defaults = {"needs": ("torch", "numpy"), "warm_up": load}
    return Check(id=id, run=run, kind="quantizer", **{**defaults, **fields})


def unless_object(subject: SubjectInfo) -> str | None:
    return None if subject.family == "object" else "it applies to quantizer objects, not functions"
