"""A recipe: a format, and the arithmetic that chooses its scales and codes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dtypegate_suites.oracle.elements import Array, encode
from dtypegate_suites.oracle.formats import FLOAT32, ElementFormat, FloatFormat
from dtypegate_suites.oracle.storage import BlockFormat

ONE = np.float32(1)
FLOAT32_MAX = np.float32(FLOAT32.max)

Options = Mapping[str, str]


class Blocks(NamedTuple):
    """What a scale rule sees of the input."""

    amax: Array
    tensor_amax: np.float32
    dtype: FloatFormat


class Scaling(NamedTuple):
    """For each block, the scale that is stored and the factor that its elements meet."""

    stored: Array
    factor: Array
    divides: bool = False
    #: False where the rule's own arithmetic overflows or divides by zero, and so sets no bytes.
    defined: bool = True


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A family builds one, and `recipes.make_recipe` adds its name, options and text."""

    name: str = ""
    options: Options = field(default_factory=dict, hash=False)
    #: With the defaults left out.
    text: str = ""
    format: BlockFormat
    #: Each float32 operator in it is one IEEE operation, in the order written.
    rule: Callable[[Blocks], Scaling] = field(compare=False)
    rounding: Callable[[Array, ElementFormat], Array] = encode
    #: The largest amax whose block has the scale 1, if that is not the element's largest value.
    unit_amax: float | None = None
    #: False where the codes are made with the scale as it was before it was rounded.
    rounds_scale_first: bool = True
    #: Amaxes at which the rule changes course, as it does at a floor.
    breakpoints: tuple[float, ...] = ()

    def __str__(self) -> str:
        return self.text

    @property
    def element(self) -> ElementFormat:
        return self.format.element

    def scaling(self, amax: Array, tensor_amax: np.float32, dtype: FloatFormat) -> Scaling:
        with np.errstate(all="ignore"):
            return self.rule(Blocks(amax, tensor_amax, dtype))


@dataclass(frozen=True)
class Option:
    #: The default comes first.
    choices: tuple[str, ...]
    #: For an option with more values or spellings: gives the usual one, or raises ValueError.
    read: Callable[[str], str] | None = None


@dataclass(frozen=True)
class Family:
    """The recipes of one name."""

    name: str
    options: Mapping[str, Option]
    build: Callable[[Options], Recipe]


def one_of(*choices: str) -> Option:
    return Option(choices)


def _read_number(text: str) -> str:
    try:
        number = float(text)
    except ValueError:
        number = -1.0
    if not 0 <= number <= FLOAT32.max:
        raise ValueError(f"must be a number, 0 or more, not {text!r}")
    return repr(number) if number else "0"


def _read_flag(text: str) -> str:
    if text not in ("0", "1", "false", "true"):
        raise ValueError(f"must be true or false, not {text!r}")
    return "true" if text in ("1", "true") else "false"


NUMBER = Option(("0",), _read_number)
FLAG = Option(("false", "true"), _read_flag)
