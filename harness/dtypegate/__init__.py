"""Find broken dtype enums and quantizers before their users do.

The names below are the stable API. `dtypegate.authoring`, for writing checks, is provisional;
every other module is internal unless the manual names it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dtypegate.commands.check import check
    from dtypegate.model.errors import UsageError
    from dtypegate.model.results import Result, Status

__all__ = ["Result", "Status", "UsageError", "check"]
__version__ = "0.1.0"

_HOMES = {
    "check": "commands.check",
    "UsageError": "model.errors",
    "Result": "model.results",
    "Status": "model.results",
}


def __getattr__(name: str) -> Any:
    # Lazy, because workers and every pytest run import this package and need none of these.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
