"""`diff` of two data subjects, such as checkpoints, rather than two versions of code."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from dtypegate.authoring import SubjectKind, SubjectSpec
from dtypegate.commands.versions import snapshot_file
from dtypegate.commands.versions.live import LiveSide
from dtypegate.commands.versions.stored import Side, StoredSide
from dtypegate.config.settings import Settings
from dtypegate.engine.runner import OnProgress
from dtypegate.environments import current
from dtypegate.model.errors import UsageError
from dtypegate.registry import registry


def kind_of_data(*sources: str) -> SubjectKind | None:
    kinds = registry().kinds.values()
    return next((k for k in kinds if k.holds_data and any(map(k.holds_data, sources))), None)


@contextlib.contextmanager
def open_data(
    old: str,
    new: str,
    kind: SubjectKind,
    base: str | None,
    settings: Settings,
    on_progress: OnProgress | None,
) -> Iterator[tuple[Side, Side]]:
    """Open OLD and NEW as sides. Both name their subject as NEW does, so NEW's waivers apply."""
    with contextlib.ExitStack() as stack:

        def side(source: str) -> Side:
            spec = SubjectSpec(target=source, name=new, base=base)
            if source.endswith(".json") and not (kind.holds_data and kind.holds_data(source)):
                return _stored(source, kind, spec)
            if not kind.recognises(spec):
                raise UsageError(f"{source} is neither {kind.noun} nor a snapshot of one.")
            own = dataclasses.replace(settings, subjects=(kind.place(spec, Path.cwd()),))
            environment = current(own)
            labelled = dataclasses.replace(environment.source, label=source)
            live = LiveSide(dataclasses.replace(environment, source=labelled))
            live.pool.on_progress = on_progress
            stack.enter_context(live)
            for error in (live.load_failures | live.partial_loads).values():
                raise UsageError(f"cannot compare {source}: {error}")
            return live

        yield side(old), side(new)


def _stored(source: str, kind: SubjectKind, spec: SubjectSpec) -> StoredSide:
    snapshot = snapshot_file.read(Path(source))
    held = {name: each for name, each in snapshot.subjects.items() if each.kind == kind.name}
    if spec.label not in held and len(held) != 1:
        raise UsageError(f"the snapshot {source} must hold {kind.noun}, and only one.")
    only = {spec.label: held.get(spec.label) or next(iter(held.values()))}
    return StoredSide(source, dataclasses.replace(snapshot, subjects=only), [spec])
