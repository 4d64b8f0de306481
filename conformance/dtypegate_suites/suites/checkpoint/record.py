"""The fields and the skips that all checks of checkpoints share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dtypegate.authoring import Context, Finding, Status, count, listing

if TYPE_CHECKING:
    from dtypegate_suites.checkpoints.checkpoint import Checkpoint

ON_CHECKPOINTS: dict[str, Any] = {"kind": "checkpoint", "process": "serial"}


def left_out(subject: Checkpoint, *, reads_values: bool = True) -> Iterator[Finding]:
    """Skips for the files and layers that could not be checked. Another check says why."""
    model = subject.model
    if unread := model.files.unread:
        message = f"{listing(unread, most=3)} could not be read, so not every layer was checked"
        yield Finding(Status.SKIP, message, cause="unread-files")
    unreadable = [name for name, layer in model.layers.items() if not layer.is_readable]
    if reads_values and (names := [*unreadable, *model.unknown]):
        message = f"{count(len(names), 'layer')} could not be decoded: {listing(names, most=2)}"
        yield Finding(Status.SKIP, message, members=names, cause="undecodable")


def not_measured(subject: Checkpoint, context: Context) -> Iterator[Finding]:
    """Like `left_out`, but also skips layers whose scales or codes are invalid."""
    layers, sound = subject.model.layers, subject.values(context.jobs).profiles
    if names := [name for name, it in layers.items() if it.is_readable and name not in sound]:
        message = f"{count(len(names), 'layer')} with bad scales or codes could not be measured"
        yield Finding(Status.SKIP, message, members=names, cause="spoilt")
    yield from left_out(subject)
