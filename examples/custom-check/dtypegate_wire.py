"""A check of one's own. Install this folder beside dtypegate, then:

    dtypegate check http:HTTPStatus --suite wire

A subject sets its field's width in the config, with `options = { wire_bits = 16 }`.
"""

from __future__ import annotations

from collections.abc import Iterator

from dtypegate.authoring import Context, EnumSubject, Finding, Status, Suite, check


@check(
    "wire.fits",
    why="A tag that overflows its field in a message header arrives as another member.",
    remedy="Give the member a free value in range, or widen the field.",
)
def fits(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """Every member's value fits in an unsigned field of `wire_bits` bits, 8 by default."""
    bits = subject.spec.options.get("wire_bits", 8)
    for member in subject.distinct:
        if member.value is None:
            yield Finding(Status.SKIP, "the members have no integer values")
        elif not 0 <= member.value < 2**bits:
            number = f"getattr({member.expr}, 'value', {member.expr})"
            yield Finding(
                Status.FAIL,
                f"{member.expr} is {member.value}, which does not fit in {bits} bits",
                members=[member.name],
                cause="out-of-range",  # a stable id: waivers hold it, and reports group by it
                repro=subject.program(f"assert 0 <= int({number}) < 2**{bits}"),
            )


SUITE = Suite("wire", "Members survive our wire format.", [fits], default=False)
