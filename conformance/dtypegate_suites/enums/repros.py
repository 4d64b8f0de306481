"""Pieces of source text for the repros of enum checks."""

from collections.abc import Iterable

from dtypegate.authoring import EnumSubject, Member


def program(subject: EnumSubject, body: str, imports: str = "") -> str:
    return subject.program(body, imports=imports, uses=[subject.mirror] if subject.mirror else [])


def listed(members: Iterable[Member]) -> str:
    return ", ".join(member.expr for member in members)


def members_source(subject: EnumSubject) -> str:
    """An expression for the list of all members, the mirror's included."""
    return " + ".join(f"list({each.members_expr})" for each in (subject, subject.mirror) if each)


def value_source(obj: object, expr: str) -> str:
    """Source for the value of `obj`, which the source `expr` names."""
    if isinstance(obj, int) or not hasattr(obj, "value"):
        return f"int({expr})"
    is_int_subclass = isinstance(obj.value, int) and type(obj.value) is not int
    return f"int({expr}.value)" if is_int_subclass else f"{expr}.value"


def loop_over(subject: EnumSubject, statement: str) -> str:
    """Source that runs `statement` for each `member`."""
    return f"for member in {subject.members_expr}:\n    {statement}"
