"""A worker's first code, run as a script: make our packages importable, then serve."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("dtypegate needs Python 3.10 or later in a worker, not " + sys.version.split()[0])

if not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this folder, whose modules would shadow the subject's

import json
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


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


def main() -> None:
    start = json.loads(sys.argv.pop())
    interpreter = start["interpreter"]
    sys.meta_path.insert(0, BlockedPackages(interpreter["blocked"]))
    sys.meta_path.insert(0, LentPackages(interpreter["packages"]))
    sys.meta_path.append(LentPackages(interpreter["fallback"]))
    from dtypegate.workers.server import serve

    serve(**start)


if __name__ == "__main__":
    main()
