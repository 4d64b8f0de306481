"""Recipes by their text, as in `mxfp8:scale_rule=floor,element=e5m2`.

Each module here is a family, and lists its names in `FAMILIES`.
"""

from __future__ import annotations

import importlib
import itertools
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches

from dtypegate_suites.oracle.recipe import Family, Options, Recipe

FAMILIES: dict[str, Family] = {
    family.name: family
    for module in pkgutil.iter_modules(__path__)
    for family in importlib.import_module(f"{__name__}.{module.name}").FAMILIES
}


def parse_recipe(text: str) -> Recipe:
    """Read `name[:option=value,...]`. A ValueError names the valid choices."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    _require(name, FAMILIES, "recipe")
    options: dict[str, str] = {}
    for item in filter(str.strip, rest.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        _require(key, FAMILIES[name].options, f"{name} option")
        if key in options:
            raise ValueError(f"the recipe {text!r} sets {key} twice; keep one")
        options[key] = _read_value(name, key, value.lower() if equals else "true")
    return make_recipe(name, options)


def make_recipe(name: str, options: Options) -> Recipe:
    family = FAMILIES[name]
    defaults = {key: option.choices[0] for key, option in family.options.items()}
    options = {**defaults, **options}
    chosen = ",".join(f"{key}={value}" for key, value in options.items() if value != defaults[key])
    text = f"{name}:{chosen}" if chosen else name
    return replace(family.build(options), name=name, options=options, text=text)


def differences(recipe: Recipe, other: Recipe) -> list[str]:
    """The options, as `key=value`, in which a recipe departs from `other`."""
    return [f"{k}={v}" for k, v in recipe.options.items() if other.options.get(k) != v]


def known_recipes() -> Iterator[Recipe]:
    """Every combination of the listed choices, defaults first."""
    for name, family in FAMILIES.items():
        for values in itertools.product(*(option.choices for option in family.options.values())):
            yield make_recipe(name, dict(zip(family.options, values, strict=True)))


def _read_value(name: str, key: str, value: str) -> str:
    option = FAMILIES[name].options[key]
    if option.read is None:
        _require(value, option.choices, f"{name} {key}")
        return value
    try:
        return option.read(value)
    except ValueError as error:
        raise ValueError(f"{key} {error}") from None


def _require(word: str, choices: Iterable[str], what: str) -> None:
    valid = list(choices)
    if word not in valid:
        near = get_close_matches(word, valid, n=1)
        hint = f" (did you mean {near[0]}?)" if near else ""
        raise ValueError(f"unknown {what} {word!r}{hint}; choose from {', '.join(valid)}")
