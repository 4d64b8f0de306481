"""The record of a producer: what a fused kernel computes before it quantizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

#: Makes an argument from the torch tensor `x`: on its device, and with no random numbers.
Maker = Callable[[Any], Any]
#: Takes `x` and the arguments as float64 tensors, and the options by keyword.
Formula = Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Variant:
    """Other values for some of an op's arguments."""

    #: Waivers hold it, so it never changes.
    id: str
    #: Starts a message: "with float32 weights".
    text: str
    arguments: Mapping[str, Maker] = field(default_factory=dict)
    widen: Maker | None = None
    #: Whether the kernel may raise, as for a dtype that it never claimed to support.
    may_refuse: bool = False


@dataclass(frozen=True, kw_only=True)
class Op:
    """A kernel that is called as `f(x, *arguments)`, and quantizes `reference(x, *arguments)`."""

    reference: Formula
    #: By name, in the order of the call.
    arguments: Mapping[str, Maker] = field(default_factory=dict)
    #: The numbers that `--op NAME:key=value` may set, with their defaults.
    options: Mapping[str, float] = field(default_factory=dict)
    #: Where input and result differ in shape: makes the input from a matrix of the result's shape.
    widen: Maker | None = None
    #: The absolute error allowed on top of two roundings of the result. Its first argument is the
    #: relative size of one rounding.
    leeway: Formula | None = None
    #: The arguments that the kernel writes, and what each then holds.
    writes: Mapping[str, Formula] = field(default_factory=dict)
    variants: Sequence[Variant] = ()
    #: What a faulty kernel computes instead, keyed by a clause such as "it leaves out the bias".
    mistakes: Mapping[str, Formula] = field(default_factory=dict)
