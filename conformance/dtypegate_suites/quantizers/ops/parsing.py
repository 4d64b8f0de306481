"""Reading the text of `--op`. The host does this too, so nothing is imported or called."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from dtypegate.authoring import SubjectSpec, UsageError, unknown
from dtypegate_suites.quantizers.ops.producers import PRODUCERS

STATIC, DELAYED, GROUPED, MASKED, GEMM = "static", "delayed", "grouped", "masked", "gemm"
#: What may go with a producer, and the arguments that each puts after the producer's.
SCHEMES = {STATIC: ("scale",), DELAYED: (), GROUPED: ("offsets",), MASKED: ("counts",)}
_GEMM_ARGUMENTS = ("a_codes", "a_scales", "b_codes", "b_scales")
_TARGET = re.compile(r"([\w.]+:[A-Za-z_][\w.]*)(?::(.*))?")


class Declared(NamedTuple):
    #: A name in `PRODUCERS`, or the target of a reference function or of an `Op`.
    producer: str | None = None
    options: Mapping[str, float] = {}
    #: A name in `SCHEMES`, or `GEMM`.
    scheme: str | None = None

    def parameters(self, of_producer: tuple[str, ...]) -> tuple[str, ...]:
        if self.scheme == GEMM:
            return _GEMM_ARGUMENTS
        return ("x", *of_producer, *SCHEMES.get(self.scheme or "", ()))


def declared_op(spec: SubjectSpec) -> Declared:
    """Raises `UsageError`."""
    if spec.op is None:
        return Declared()
    producers: list[tuple[str, Mapping[str, float]]] = []
    schemes = []
    for part in map(str.strip, re.split(r"\+(?!\d)", spec.op)):
        name, _, options = part.partition(":")
        if name in (*SCHEMES, GEMM):
            require_options(name, _options(options), {})
            schemes.append(name)
        elif name in PRODUCERS:
            require_options(name, _options(options), PRODUCERS[name].options)
            producers.append((name, _options(options)))
        elif target := _TARGET.fullmatch(part):
            producers.append((target[1], _options(target[2] or "")))
        else:
            raise UsageError(f"{unknown('op', name, [*SCHEMES, *PRODUCERS, GEMM])}\n{_table()}")
    if len(producers) > 1 or len(schemes) > 1 or (producers and GEMM in schemes):
        raise UsageError(
            f"--op {spec.op} is not valid. One producer combines with one of "
            f"{', '.join(SCHEMES)}, as in masked+silu-mul."
        )
    producer, settings = producers[0] if producers else (None, {})
    return Declared(producer, settings, schemes[0] if schemes else None)


def require_options(name: str, given: Mapping[str, float], known: Mapping[str, float]) -> None:
    if given and not known:
        raise UsageError(f"the op {name} takes no options.")
    if unknown_keys := given.keys() - known.keys():
        raise unknown(f"{name} option", min(unknown_keys), known)


def _options(text: str) -> dict[str, float]:
    options = {}
    for item in filter(str.strip, text.split(",")):
        key, _, value = map(str.strip, item.partition("="))
        try:
            options[key] = float(value)
        except ValueError:
            options[key] = math.nan
        if not math.isfinite(options[key]) or (key == "eps" and options[key] < 0):
            raise UsageError(
                f"an op's option is a name and a number, as in eps=1e-5, not {item!r}."
            )
    return options


def _table() -> str:
    calls = {name: Declared(scheme=name).parameters(()) for name in (*SCHEMES, GEMM)}
    calls |= {name: ("x", *op.arguments) for name, op in PRODUCERS.items()}
    calls["pkg.mod:reference"] = ("x",)
    return "\n".join(f"  {name:18} f({', '.join(each)})" for name, each in calls.items())
