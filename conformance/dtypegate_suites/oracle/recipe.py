"""Recipes and their text form, as in `mxfp8:scale_rule=floor,element=e5m2`."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from dtypegate_suites.oracle.formats import ELEMENTS, FLOAT32, FloatFormat

Family = Literal["fp8", "mx", "nvfp4"]

# Stands for a recipe that is to be found out.
AUTO = "auto"

_FP8 = {"element": ("e4m3", "e5m2"), "pow2_scales": ("false", "true"), "amax_epsilon": ("0",)}
_LAYOUTS = ("linear", "swizzled")
_MX = {"scale_rule": ("rceil", "floor", "ceil", "even"), "scale_layout": _LAYOUTS}

# The options of each recipe and their values, the default first. amax_epsilon takes any number.
OPTIONS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "fp8-current": _FP8,
    "fp8-block": {"block": ("1x128", "128x128"), **_FP8},
    "mxfp8": {"element": ("e4m3", "e5m2"), **_MX},
    "mxfp6": {"element": ("e2m3", "e3m2"), **_MX},
    "mxfp4": {"element": ("e2m1",), **_MX},
    "nvfp4": {
        "variant": ("te", "torchao", "torchao-single", "nvfuser"),
        "block": ("1x16", "16x16"),
        "scale_layout": _LAYOUTS,
    },
}


@dataclass(frozen=True)
class Recipe:
    """A recipe with a value for each of its options. `parse_recipe` makes one."""

    name: str
    options: Mapping[str, str] = field(hash=False)

    def __str__(self) -> str:
        chosen = ",".join(self.differences(_with_defaults(self.name, {})))
        return f"{self.name}:{chosen}" if chosen else self.name

    def differences(self, other: Recipe) -> list[str]:
        """The options, as `key=value`, in which this recipe departs from `other`."""
        return [f"{k}={v}" for k, v in self.options.items() if other.options.get(k) != v]

    def replace(self, **options: str) -> Recipe:
        return Recipe(self.name, {**self.options, **options})

    @property
    def family(self) -> Family:
        if self.name == "nvfp4":
            return "nvfp4"
        return "mx" if self.name.startswith("mx") else "fp8"

    @property
    def element(self) -> FloatFormat:
        return ELEMENTS[self.options.get("element", "e2m1")]

    @property
    def block(self) -> tuple[int, int] | None:
        """The rows and columns that share a scale; None where the whole tensor does."""
        if self.name == "fp8-current":
            return None
        rows, columns = self.options.get("block", "1x32").split("x")
        return int(rows), int(columns)

    @property
    def swizzled(self) -> bool:
        return self.options.get("scale_layout") == "swizzled"

    @property
    def two_level(self) -> bool:
        """Whether the block scales are themselves scaled by the tensor's amax."""
        return self.family == "nvfp4" and self.options["variant"] != "torchao-single"


def parse_recipe(text: str) -> Recipe:
    """Read `name[:option=value,...]`. A ValueError names the valid choices."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    _require(name, OPTIONS, "recipe")
    options: dict[str, str] = {}
    for item in filter(str.strip, rest.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        _require(key, OPTIONS[name], f"{name} option")
        if key in options:
            raise ValueError(f"the recipe {text!r} sets {key} twice; keep one")
        options[key] = _read_value(name, key, value.lower() if equals else "true")
    return _with_defaults(name, options)


def known_recipes() -> Iterator[Recipe]:
    """Every combination of options, defaults first, with no amax_epsilon."""
    for name, options in OPTIONS.items():
        for values in itertools.product(*options.values()):
            yield Recipe(name, dict(zip(options, values, strict=True)))


def _with_defaults(name: str, options: Mapping[str, str]) -> Recipe:
    return Recipe(name, {key: options.get(key, values[0]) for key, values in OPTIONS[name].items()})


def _read_value(name: str, key: str, value: str) -> str:
    if key == "amax_epsilon":
        try:
            number = float(value)
        except ValueError:
            number = -1.0
        if not 0 <= number <= FLOAT32.max:
            raise ValueError(f"amax_epsilon must be a number, 0 or more, not {value!r}")
        return repr(number) if number else "0"
    if key == "pow2_scales":
        value = {"1": "true", "0": "false"}.get(value, value)
    _require(value, OPTIONS[name][key], f"{name} {key}")
    return value


def _require(word: str, choices: Iterable[str], what: str) -> None:
    valid = list(choices)
    if word not in valid:
        near = difflib.get_close_matches(word, valid, n=1)
        hint = f" (did you mean {near[0]}?)" if near else ""
        raise ValueError(f"unknown {what} {word!r}{hint}; choose from {', '.join(valid)}")
