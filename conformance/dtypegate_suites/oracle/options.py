"""What an option of a recipe is, and the options that every family has."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from dtypegate_suites.oracle.formats import FLOAT32, INPUTS
from dtypegate_suites.oracle.layouts import LAYOUTS
from dtypegate_suites.oracle.recipe import Options, Recipe
from dtypegate_suites.oracle.rounding import TIES, ZERO_SIGNS
from dtypegate_suites.oracle.storage import Block, BlockFormat, Packing


@dataclass(frozen=True)
class Option:
    #: The default comes first.
    choices: tuple[str, ...]
    #: For an option with free values or several spellings: normalises one, or raises ValueError.
    read: Callable[[str], str] | None = None
    #: For an option that names a part of the format: its value for a given format.
    of_format: Callable[[BlockFormat], str] | None = None
    #: For a number that can be read off the scales: the "amax" or "scale" of a zero block, or the
    #: "limit" on a huge block's amax.
    measures: str | None = None

    def preferring(self, default: str) -> Option:
        return replace(self, choices=tuple(dict.fromkeys((default, *self.choices))))


@dataclass(frozen=True)
class Family:
    """The recipes of one name."""

    name: str
    options: Mapping[str, Option]
    #: Builds a recipe, ignoring `shared_options`. Raises ValueError if two options clash.
    build: Callable[[Options], Recipe]


def one_of(*choices: str) -> Option:
    return Option(choices)


def elements(*names: str) -> Option:
    return Option(names, of_format=lambda format: format.element.name)


def blocks(*usual: str) -> Option:
    return Option(usual, lambda text: str(Block.parse(text)), lambda format: str(format.block))


def number(*choices: str, measures: str | None = None) -> Option:
    """Any number, or one of the words among the choices."""
    words = [choice for choice in choices if choice.isalpha()]

    def read(text: str) -> str:
        if text in words:
            return text
        try:
            value = float(text)
        except ValueError:
            value = -1.0
        if not 0 <= value <= FLOAT32.max:
            raise ValueError(
                f"must be {' or '.join(['a number, 0 or more', *words])}, not {text!r}"
            )
        usual = (choice for choice in choices if choice not in words and float(choice) == value)
        return next(usual, repr(value))

    return Option(choices, read, measures=measures)


def flag(*more: str) -> Option:
    """False, true, or one of the further words."""
    choices = ("false", "true", *more)

    def read(text: str) -> str:
        text = {"0": "false", "1": "true"}.get(text, text)
        if text not in choices:
            raise ValueError(f"must be {' or '.join(('true', 'false', *more))}, not {text!r}")
        return text

    return Option(choices, read)


DTYPE = one_of("float32", "input", *(name for name in INPUTS if name != "float32"))
FLOORS = {
    "amax_epsilon": number("0", measures="amax"),
    "scale_floor": number("0", measures="scale"),
}


def shared_options(*, bits: int, **defaults: str) -> dict[str, Option]:
    """How codes of that width are rounded and held, and where the scales lie."""
    packings = ("low", "high", "none", "values") if bits == 4 else ("none", "values")
    options = {
        "scale_layout": Option(tuple(LAYOUTS), of_format=lambda format: format.layout.name),
        "packing": Option(packings, of_format=lambda format: format.packing.value),
        "quotient_dtype": DTYPE,
        "ties": one_of(*TIES),
        "zero_sign": one_of(*ZERO_SIGNS),
        "nan": one_of("kept", "lost"),
    }
    return options | {key: options[key].preferring(value) for key, value in defaults.items()}


def with_shared_options(recipe: Recipe, options: Options) -> Recipe:
    layout = LAYOUTS[options["scale_layout"]]
    if layout.per_word > 1 and not recipe.format.scale.is_byte:
        raise ValueError(f"scale_layout={layout.name} holds one-byte scales; add scale_type=e8m0")
    return replace(
        recipe,
        format=replace(recipe.format, layout=layout, packing=Packing(options["packing"])),
        rounding=replace(recipe.rounding, ties=options["ties"], zero_sign=options["zero_sign"]),
        quotient_dtype=options["quotient_dtype"],
        may_lose_nan=options["nan"] == "lost",
    )
