"""How to start a worker in some Python, which may have nothing of ours installed."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from dtypegate.model.errors import UsageError
from dtypegate.worker import reads

_OWN_PACKAGE = {"dtypegate": str(Path(__file__).parents[2])}

# Thread pools do not survive a fork, and neither does CUDA once `is_available` has started it.
_FORK_FRIENDLY = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}
# Coverage jobs set these. They would make the compiler checks run plain Python.
_COMPILER_SWITCHES = (
    "NUMBA_DISABLE_JIT",
    "TORCH_COMPILE_DISABLE",
    "TORCHDYNAMO_DISABLE",
    "TORCHDYNAMO_SUPPRESS_ERRORS",
)


@dataclass(frozen=True)
class Interpreter:
    """A Python executable, and what a worker in it can import beyond its own packages."""

    executable: str = sys.executable
    #: Absolute folders to put first on `sys.path`.
    paths: tuple[str, ...] = ()
    #: Our packages by name, each with the folder that holds it. Nothing else there is importable.
    packages: Mapping[str, str] = field(default_factory=dict)
    #: Modules by name, each with a folder to try only if the interpreter has none of that name.
    fallback: Mapping[str, str] = field(default_factory=dict)
    #: The entry points that publish kinds of subject.
    kind_sources: tuple[str, ...] = ()
    #: Top-level modules that cannot be imported, even if they are installed.
    blocked: tuple[str, ...] = ()
    #: Whether to pass on `PYTHONPATH` and `PYTHONHOME`.
    inherit_path: bool = True
    cwd: str = field(default_factory=os.getcwd)
    #: A command that runs the executable, such as valgrind with its options.
    launcher: tuple[str, ...] = ()
    #: A folder for the bytecode of modules that have none. Without one, only installed
    #: packages get theirs written, in the usual place.
    bytecode: str | None = None
    #: A file whose reads the worker reports to the host.
    watched: str | None = None
    #: Extra environment variables.
    variables: Mapping[str, str] = field(default_factory=dict)
    #: Environment variables not to pass on.
    unset: tuple[str, ...] = ()

    def environment(self, hash_seed: int) -> dict[str, str]:
        inherited = os.environ if self.inherit_path else without_python_path()
        kept = {name: value for name, value in inherited.items() if name not in self.unset}
        return {**_FORK_FRIENDLY, **kept, **self.variables, "PYTHONHASHSEED": str(hash_seed)}

    def for_checks(self) -> Interpreter:
        """The interpreter for running checks.

        `bench` does not use it, to time what a user would run.
        """
        return replace(self, watched=reads.at_risk, unset=_COMPILER_SWITCHES)

    def lent_packages(self) -> dict[str, str]:
        return {**self.packages, **_OWN_PACKAGE}


def without_python_path() -> dict[str, str]:
    """The environment variables, without those that expose the host's packages."""
    return {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}


def find_python(path: str) -> str:
    """The executable that a path, a command name or a virtual environment's folder stands for."""
    given = Path(path)
    found = shutil.which(str(given / "bin" / "python") if given.is_dir() else path)
    if found is None:
        raise UsageError(f"{path} is not a Python executable. Name one, or a virtual environment.")
    return str(Path(found).absolute())  # not resolved: a virtual environment's python is a link
