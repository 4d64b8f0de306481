"""Which installed distribution a module belongs to."""

from __future__ import annotations

import functools
import sys
from importlib import metadata
from pathlib import Path


def installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@functools.cache
def package_of(module_name: str) -> tuple[str, str | None]:
    """The name and version of the distribution that installed an imported module."""
    top = module_name.partition(".")[0]
    file = Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
    # By file, because a namespace such as `cuda` is shared by several distributions.
    for folder in file.parents:
        if str(folder) in sys.path and folder.name.endswith("-packages"):
            entry = f"\n{file.relative_to(folder).as_posix()},"
            for distribution in metadata.distributions(path=[str(folder)]):
                if entry in "\n" + (distribution.read_text("RECORD") or ""):
                    return distribution.metadata["Name"], distribution.version
    declared = getattr(sys.modules.get(top), "__version__", None)
    return top, str(declared) if isinstance(declared, str) else installed_version(top)
