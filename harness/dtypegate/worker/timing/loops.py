"""A statement compiled into a loop."""

from __future__ import annotations

import ast
import gc
import itertools
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

# One iteration costs as much as reading a member, so the loop is unrolled to hide that.
_UNROLL = 10
_TEMPLATE = "def loop(_turns):\n    for _turn in _turns:\n        pass"
_FILE = "<statement>"
_serial_numbers = itertools.count()


class Loop:
    """Runs the setup once, in a module of its own, whose globals the statement then uses."""

    def __init__(self, statement: str, setup: str) -> None:
        # Registered, so that what the setup defines can be pickled.
        module = types.ModuleType(f"_setup_{next(_serial_numbers)}")
        sys.modules[module.__name__] = module
        self.namespace = vars(module)
        exec(compile(setup, "<setup>", "exec", dont_inherit=True), self.namespace)
        self._single = self._compile(statement, 1)
        self._unrolled = self._compile(statement, _UNROLL)

    def _compile(self, statement: str, repeats: int) -> Callable[[Iterable[None]], None]:
        body = ast.parse(statement).body or [ast.Pass()]
        tree: Any = ast.parse(_TEMPLATE)
        tree.body[0].body[0].body = body * repeats
        if assigned := _stored_names(body) & self.namespace.keys():  # as in `total += 1`
            tree.body[0].body.insert(0, ast.Global(sorted(assigned)))
        made: dict[str, Any] = {}
        code = compile(ast.fix_missing_locations(tree), _FILE, "exec", dont_inherit=True)
        exec(code, self.namespace, made)
        loop: Callable[[Iterable[None]], None] = made["loop"]
        return loop

    def measure(self, calls: int, meter: Callable[[Callable[[], None]], float]) -> float:
        """What `meter` reads for about this many calls, divided by their number."""
        repeats = _UNROLL if calls >= _UNROLL else 1
        loop = self._single if repeats == 1 else self._unrolled
        turns = itertools.repeat(None, calls // repeats)
        collecting = gc.isenabled()
        gc.disable()  # when a collection comes depends on everything that ran before
        try:
            return meter(lambda: loop(turns)) / (calls // repeats * repeats)
        finally:
            if collecting:
                gc.enable()

    def calls_made(self) -> Counter[str]:
        """The functions that one run of the statement calls from Python, and how often."""
        seen: Counter[str] = Counter()

        def note(frame: types.FrameType, event: str, argument: Any) -> None:
            code = frame.f_code
            if event == "call" and code.co_filename != _FILE:
                name = getattr(code, "co_qualname", code.co_name)
                seen[f"{frame.f_globals.get('__name__')}.{name}"] += 1
            elif event == "c_call" and argument is not sys.setprofile:
                seen[getattr(argument, "__qualname__", "a native function")] += 1

        sys.setprofile(note)
        try:
            self._single([None])
        finally:
            sys.setprofile(None)
        return seen


def _stored_names(body: list[ast.stmt]) -> set[str]:
    nodes = [node for statement in body for node in ast.walk(statement)]
    annotated = {
        getattr(node.target, "id", "") for node in nodes if isinstance(node, ast.AnnAssign)
    }
    names = [node for node in nodes if isinstance(node, ast.Name)]
    return {name.id for name in names if not isinstance(name.ctx, ast.Load)} - annotated
