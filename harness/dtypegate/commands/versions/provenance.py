"""Refusing a comparison in which the sources play no part, since it would always pass."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from dtypegate.commands.versions.live import LiveSide
from dtypegate.environments import Environment
from dtypegate.environments.environment import top_modules
from dtypegate.model.errors import UsageError


def require_own_code(sides: Sequence[LiveSide]) -> None:
    """For sides that are loaded."""
    if not _may_be_bypassed([side.source for side in sides]):
        return
    loaded = [subject.spec for side in sides for subject in side.subjects.values()]
    packages = top_modules(loaded) - sys.stdlib_module_names
    if packages and not any(side.uses_its_source() for side in sides):
        raise UsageError(
            f"{min(packages)} takes nothing from {' or '.join(side.label for side in sides)}, so "
            "another copy would be compared with itself. Name the folder that holds it, or give "
            "its place within the folder with --path."
        )


def load_and_require_own_code(environments: Sequence[Environment]) -> None:
    """Loads the subjects only where the folders' contents do not settle it."""
    wanted = top_modules(environments[0].settings.subjects)
    is_held = any(wanted & each.modules for each in environments)
    if is_held or not wanted or not _may_be_bypassed(environments):
        return
    with contextlib.ExitStack() as stack:
        require_own_code([stack.enter_context(LiveSide(each)) for each in environments])


def _may_be_bypassed(environments: Sequence[Environment]) -> bool:
    """Plain folders see the host's packages and the current folder, which may hold the subject."""
    sources = {each.source.value for each in environments}
    # One folder named twice, or the current one against a snapshot, means just that other copy.
    is_meant = len(sources) < len(environments) or sources == {str(Path.cwd())}
    return not is_meant and all(each.is_plain_folder for each in environments)
