"""A worker's first code, run as a script: make our packages importable, then serve."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("dtypegate needs Python 3.10 or later in a worker, not " + sys.version.split()[0])

if not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this folder, whose modules would shadow the subject's

import json
import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader


class LentPackages:
    """Finds the named packages by their folders, and nothing else that those hold."""

    def __init__(self, folders: "dict[str, str]") -> None:
        self._folders = folders

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: object = None
    ) -> "ModuleSpec | None":
        folder = self._folders.get(name.partition(".")[0])
        return PathFinder.find_spec(name, path or [folder]) if folder else None


class BlockedPackages:
    def __init__(self, names: "Sequence[str]") -> None:
        self._names = set(names)

    def find_spec(self, name: str, path: "Sequence[str] | None", target: object = None) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def cache_bytecode_in(folder: str) -> None:
    """Keep compiling out of every import but the first, and write nothing beside the sources.

    `sys.pycache_prefix` would also ignore existing caches, and so compile all of torch again.
    """
    read, write = SourceFileLoader.get_data, SourceFileLoader.set_data

    def get_data(loader: SourceFileLoader, path: str) -> bytes:
        return read(loader, folder + path if os.access(folder + path, os.R_OK) else path)

    def set_data(loader: SourceFileLoader, path: str, data: bytes, **options: int) -> None:
        write(loader, folder + path, data, **options)

    SourceFileLoader.get_data = get_data  # type: ignore[assignment]
    SourceFileLoader.set_data = set_data  # type: ignore[assignment]
    sys.dont_write_bytecode = False


def cache_bytecode_of_installed_packages() -> None:
    """uv installs no bytecode, and every worker of every run would compile torch again.

    A working tree gets none: an edit within a second that keeps a file's size would go unseen.
    """
    write = SourceFileLoader.set_data

    def set_data(loader: SourceFileLoader, path: str, data: bytes, **options: int) -> None:
        if f"-packages{os.sep}" in path:
            write(loader, path, data, **options)

    SourceFileLoader.set_data = set_data  # type: ignore[assignment]
    sys.dont_write_bytecode = False


def main() -> None:
    start = json.loads(sys.argv.pop())
    interpreter = start["interpreter"]
    sys.meta_path.insert(0, BlockedPackages(interpreter["blocked"]))
    sys.meta_path.insert(0, LentPackages(interpreter["packages"]))
    sys.meta_path.append(LentPackages(interpreter["fallback"]))
    if interpreter["bytecode"]:
        cache_bytecode_in(interpreter["bytecode"])
    elif not os.environ.get("PYTHONDONTWRITEBYTECODE"):
        cache_bytecode_of_installed_packages()
    from dtypegate.worker.server import serve

    serve(**start)


if __name__ == "__main__":
    main()
