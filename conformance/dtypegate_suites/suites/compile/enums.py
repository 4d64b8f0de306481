"""The records of the `compile` checks on enums."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dtypegate.authoring import Check, Context, EnumSubject, Finding, Status
from dtypegate_suites.enums.probing import Snippet, run_forms
from dtypegate_suites.suites.compile import dynamo, forms
from dtypegate_suites.suites.compile.probe import most_members, probe

_COST = (
    "A graph break is an error under `fullgraph=True` and slow without it; a missing guard "
    "silently reuses another member's graph."
)
_REMEDY = (
    "Keep `__eq__`, `__hash__` and `__int__` free of native calls, or use a plain `IntEnum`: "
    "`dtypegate mirror` writes one."
)


def _record(
    name: str, where: str, usage: str, variants: Sequence[Snippet], remedy: str = ""
) -> Check:
    def run(subject: EnumSubject, context: Context) -> Iterator[Finding]:
        has_run = True
        for finding in run_forms(subject, context, variants, probe, upstream="torch"):
            has_run = finding.status is not Status.SKIP
            yield finding
        most = most_members(subject, variants[0])
        if has_run and variants[0].thorough and len(subject.distinct) > most:
            message = f"{most} members were sampled, with any that the type's code singles out"
            yield Finding(Status.PASS, message)

    return Check(
        id=f"compile.{name}",
        law=f"A member {where} compiles into one graph that agrees with eager.",
        why=f"{usage} {_COST}",
        remedy=f"{_REMEDY} {remedy}".strip(),
        run=run,
        needs=dynamo.MODULES,
        warm_up=dynamo.warm_up,
        shared=True,
    )


CHECKS = (
    _record("argument", "passed as an argument", "Kernels take the dtype.", forms.ARGUMENT),
    _record("global", "held in a global", "Recipes are often set process-wide.", forms.GLOBAL),
    _record(
        "attribute",
        "held by an `nn.Module`",
        "Layers keep their dtype, and share one compiled `forward`.",
        forms.ATTRIBUTE,
    ),
    _record(
        "comparison",
        "in `!=`, `is`, `in` or a reversed `==`",
        "Dispatch code branches on the dtype.",
        forms.COMPARISON,
        "Where torch is at fault, write `d == Kind.X`, with the variable first.",
    ),
    _record(
        "table_key",
        "used as a dict key",
        "Tables give a dtype's largest value or its torch dtype.",
        forms.TABLE_KEY,
        "Where torch is at fault, key the table by `d.value`.",
    ),
    _record("int", "given to `int()`", "Native code takes the number.", forms.INT),
    _record("value", "asked for its `.value`", "Native code takes the number.", forms.VALUE),
    _record(
        "construction",
        "looked up by value",
        "Ops receive the number and make a member of it.",
        forms.CONSTRUCTION,
    ),
    _record(
        "custom_op",
        "passed to a custom op as an `int`",
        "Op schemas have no enum type.",
        forms.CUSTOM_OP,
    ),
    _record("return", "returned", "Quantize functions return the dtype too.", forms.RETURN),
)
