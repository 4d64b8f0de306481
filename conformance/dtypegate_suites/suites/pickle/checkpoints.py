"""Members in `torch.save` files."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from dtypegate.authoring import (
    Context,
    EnumSubject,
    Finding,
    Member,
    Status,
    check,
    describe,
    show,
)
from dtypegate_suites.enums.aliases import is_separate_alias
from dtypegate_suites.enums.repros import loop_over
from dtypegate_suites.enums.roles import is_side_enum
from dtypegate_suites.suites.pickle.allow_list import (
    IMPORTS,
    TorchFile,
    load_error,
    needs_allow_list,
    save_and_load,
    unsafe_globals,
)
from dtypegate_suites.suites.pickle.copies import (
    DIFFERENCES,
    assert_same,
    difference,
    values_to_store,
)

# torch rebuilds its table of allowed globals for each one that it reads, so one file must not
# hold thousands of members that pickle by name.
_MEMBERS_A_FILE = 100


@check(
    "pickle.weights_only",
    why="`torch.load` refuses unknown globals by default. Users can allow your classes, but "
    "allowing `getattr` lets any checkpoint run code.",
    remedy="Make `__reduce__` return a module-level class or function and plain arguments; a "
    "nested class needs `getattr`. Call `torch.serialization.add_safe_globals` on import.",
    needs=("torch",),
)
def weights_only(subject: EnumSubject, context: Context) -> Iterator[Finding]:
    """A `torch.save` file loads with `weights_only=True` once the library's globals are allowed."""
    members = values_to_store(subject)
    loop = loop_over(subject, textwrap.indent(save_and_load([]), "    ").strip())
    repro = subject.program(loop, imports=IMPORTS)
    if not context.attempt("torch.save or torch.load", repro, cause="save-and-load"):
        return
    needed: set[str] = set()
    for start in range(0, len(members), _MEMBERS_A_FILE):
        batch = members[start : start + _MEMBERS_A_FILE]
        if _first_fault(subject, batch, needed):
            yield from filter(None, (_first_fault(subject, [each], needed) for each in batch))
    if needed:
        yield needs_allow_list(needed)


def _first_fault(subject: EnumSubject, batch: Sequence[Member], needed: set[str]) -> Finding | None:
    """Save the members in one file and load it. Adds the globals that it needs to `needed`."""
    member = batch[0]
    unsafe: list[str] = []
    is_alias, is_optional = False, subject.is_outside_torch or is_side_enum(subject)

    def failure(cause: str, problem: str, how: str | None = None, **sides: str) -> Finding:
        body = f"member = {member.expr}\n{save_and_load(unsafe)}{assert_same(member, how)}"
        return Finding(
            Status.WARN if (is_alias if how else is_optional) else Status.FAIL,
            f"{member.expr}: {problem}",
            members=[member.name],
            sides=sides,
            cause=cause,
            repro=subject.program(body, imports=IMPORTS),
        )

    try:
        checkpoint = TorchFile.of([each.obj for each in batch])
    except Exception as error:
        return failure("save-raises", f"torch.save raises {describe(error)}")
    if unsafe := checkpoint.unsafe(subject.spec.target.partition(":")[0]):
        return failure(*unsafe_globals(unsafe))
    try:
        loaded = checkpoint.load()
    except Exception as error:
        reason = load_error(error)
        return failure(
            "load-raises", f"weights_only loading fails with every global allowed: {reason}"
        )
    needed.update(checkpoint.needed)
    for member, back in zip(batch, loaded, strict=True):
        if how := difference(member, back):
            is_alias = is_separate_alias(member, back)
            sides = {"saved": show(member.obj), "loaded": show(back)}
            return failure(
                f"load-gives:{how}", f"torch.load gives {DIFFERENCES[how]}", how, **sides
            )
    return None


CHECKS = (weights_only,)
