"""What a running check may ask of the harness."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from dtypegate.worker.peers import peer


@dataclass(frozen=True, kw_only=True)
class Context:
    """Given to every check. `Context()` serves to call a check in a unit test."""

    device: str = "cpu"
    timeout: float = 120.0
    #: How many processes a `serial` check may keep busy.
    jobs: int = 1
    _crashed: Collection[str] = ()
    _announce: Callable[[dict[str, Any]], None] | None = None

    def attempt(
        self,
        doing: str,
        repro: str | Callable[[], str],
        *,
        members: Sequence[str] = (),
        cause: str = "",
    ) -> bool:
        """Announce a step that could crash or hang. Skip the step if this returns false.

        If the process dies before the next attempt, the harness reports the failure "{doing} aborts
        the process" with this repro. It then runs the check again and returns false for this step,
        so that the other steps still run. Each attempt also restarts the time limit.

        A repro that is costly to write may be a function, which only a worker calls.
        """
        if doing in self._crashed:
            return False
        if self._announce:
            text = repro() if callable(repro) else repro
            self._announce({"doing": doing, "repro": text, "members": [*members], "cause": cause})
        return True

    def in_fresh_interpreter(
        self, function: Callable[..., Any], *, hash_seed: int, **arguments: Any
    ) -> Any:
        """Call a module-level function in a new interpreter; arguments and answer are JSON data.

        Workers run under hash seed 0. The interpreter of each seed serves a whole batch of
        subjects. Raises `WorkerDied` if it crashes or hangs.
        """
        # Shorter than the host's limit, so that the check sees the hang and can report it in
        # detail.
        return peer(hash_seed).ask(function, arguments, timeout=0.9 * self.timeout)
