"""Recipes by their text, as in `mxfp8:scale_rule=floor,element=e5m2`.

Each module here is a family, and lists its names in `FAMILIES`.
"""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches

from dtypegate_suites.oracle.options import Family, with_shared_options
from dtypegate_suites.oracle.recipe import Options, Recipe
from dtypegate_suites.oracle.storage import BlockFormat, ScaleUse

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
    """Raises ValueError if two options clash."""
    family = FAMILIES[name]
    defaults = {key: option.choices[0] for key, option in family.options.items()}
    options = {**defaults, **options}
    chosen = ",".join(f"{key}={value}" for key, value in options.items() if value != defaults[key])
    text = f"{name}:{chosen}" if chosen else name
    recipe = with_shared_options(family.build(options), options)
    return replace(recipe, name=name, options=options, text=text)


def differences(recipe: Recipe, other: Recipe) -> list[str]:
    """The options, as `key=value`, in which a recipe departs from `other`."""
    return [f"{k}={v}" for k, v in recipe.options.items() if other.options.get(k) != v]


def varied(recipe: Recipe, **changes: str) -> Recipe | None:
    """The recipe with some options changed, or None if it has no such options or values."""
    return _if_valid(recipe.name, recipe.options, changes)


def recipes_for(format: BlockFormat) -> Iterator[Recipe]:
    """The recipes that have this format and are otherwise as near the defaults as can be."""
    format = _plain(format)
    for name, family in FAMILIES.items():
        fixed = {key: o.of_format(format) for key, o in family.options.items() if o.of_format}
        base = _if_valid(name, {}, fixed)
        if base and _plain(base.format) == format:
            yield base
        elif not base or base.format.third is not format.third:
            # Several values of one option may give the third result.
            for key in (key for key in family.options if key not in fixed and _has(name, fixed)):
                for value in family.options[key].choices[1:]:
                    recipe = _if_valid(name, fixed, {key: value})
                    if recipe and _plain(recipe.format) == format:
                        yield recipe


def has_format(recipe: Recipe, format: BlockFormat) -> bool:
    return _plain(recipe.format) == _plain(format)


def _plain(format: BlockFormat) -> BlockFormat:
    """The format without the details that make no difference to a recipe."""
    is_one = format.scale_use is ScaleUse.AMAX and format.element.max == 1
    use = ScaleUse.MULTIPLIES if is_one else format.scale_use
    return replace(format, repeats_rows=False, scale_use=use)


def _has(name: str, options: Options) -> bool:
    known = FAMILIES[name].options
    return all(k in known and (known[k].read or v in known[k].choices) for k, v in options.items())


def _if_valid(name: str, options: Options, changes: Options) -> Recipe | None:
    if _has(name, changes):
        with contextlib.suppress(ValueError):
            read = {key: _read_value(name, key, value) for key, value in changes.items()}
            return make_recipe(name, {**options, **read})
    return None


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
