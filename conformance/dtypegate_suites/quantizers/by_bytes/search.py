"""Searching for the recipe that best matches some samples, by changing one option at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import FAMILIES, has_format, varied
from dtypegate_suites.oracle.storage import ScaleUse
from dtypegate_suites.quantizers.by_bytes.sample import Misses, Sample

_MOST_ROUNDS = 4


def descend(start: Recipe, samples: Sequence[Sample], home: Recipe) -> Recipe:
    """The best matching recipe of `start`'s format, kept as close to `home` as possible.

    A recipe could avoid a wrong scale by leaving that block undefined. So such blocks count as
    wrong, unless ignoring them gives an exact match.
    """
    best = start
    if not misses(best, samples).are_none:
        best = _descend(best, samples, strict=True)
    if misses(best, samples).scales:
        lenient = _descend(best, samples, strict=False, rounds=1)
        best = lenient if misses(lenient, samples).are_none else best
    return _pruned(best, samples, home)


def misses(
    recipe: Recipe, samples: Sequence[Sample], *, strict: bool = False, rival: Misses | None = None
) -> Misses:
    """Score a recipe. It is infinite if `rival` is better, or typical blocks are undefined."""
    scales, undefined, scalings, counted = 0.0, 0, [], []
    for sample in samples:
        scalings.append(scaling := sample.scaling(recipe))
        wrong = sample.scale_misses(recipe, scaling)
        defined = np.broadcast_to(scaling.defined, wrong.shape)
        scales += float(wrong.sum() if strict else wrong[defined].sum())
        if (sample.everyday & ~defined).any() or (rival and scales > rival.scales):
            return Misses(math.inf, math.inf, 0)
        undefined += int(np.count_nonzero(~defined))
        is_nan = np.isnan(recipe.format.scale.decode(sample.scales))
        counted.append(defined & (wrong == 0) & ~is_nan)
    codes = 0
    for sample, scaling, blocks in zip(samples, scalings, counted, strict=True):
        if rival and (scales, codes) > rival[:2]:
            return Misses(scales, math.inf, undefined)
        wrong = sample.codes_by(recipe, scaling) != sample.codes
        codes += int(np.count_nonzero(wrong & blocks[sample.block]))
    return Misses(scales, codes, undefined)


def _descend(
    best: Recipe, samples: Sequence[Sample], *, strict: bool, rounds: int = _MOST_ROUNDS
) -> Recipe:
    least = misses(best, samples, strict=strict)
    keys = [key for key, option in FAMILIES[best.name].options.items() if not option.of_format]
    unchanged = 0
    for key in keys * rounds:
        # Only a lower score wins. Ties go to the fewest undefined blocks, then the shortest text.
        rival = least._replace(codes=least.codes - 1)
        tried = [
            (misses(each, samples, strict=strict, rival=rival), len(each.text), index, each)
            for index, each in enumerate(_variations(best, key, samples))
        ]
        if tried and min(tried)[0][:2] < least[:2]:
            least, _, _, best = min(tried)
            unchanged = 0
            if least.are_none:
                break
        elif (unchanged := unchanged + 1) == len(keys):
            break
    return best


def _pruned(best: Recipe, samples: Sequence[Sample], home: Recipe) -> Recipe:
    """Reset the options that later ones made unnecessary, and those that only mimic a fault."""
    least = misses(best, samples)
    for key, value in reversed([*home.options.items()]):
        if best.options[key] != value:
            plainer = varied(best, **{key: value})
            if plainer and has_format(plainer, best.format):
                missed = misses(plainer, samples)
                if missed <= least or not (least.are_none or _is_confirmed(best, plainer, samples)):
                    best, least = plainer, missed
    return best


def _is_confirmed(recipe: Recipe, plainer: Recipe, samples: Sequence[Sample]) -> bool:
    """Whether the recipe matches the samples wherever it differs from the plainer one.

    If their scales differ, only the scales count, since another fault may affect the codes.
    """
    scales, codes, wrong_scales = [], [], 0
    for sample in samples:
        own, other = sample.scaling(recipe), sample.scaling(plainer)
        right = sample.scale_misses(recipe, own) == 0
        scales.append(right[own.defined & (own.stored != other.stored)])
        predicted = sample.codes_by(recipe, own)
        departs = sample.per_block(predicted != sample.codes_by(plainer, other)) & own.defined
        codes.append(~sample.per_block(predicted != sample.codes)[departs & right])
        wrong_scales += int(np.count_nonzero(departs & ~right))
    if (agrees := np.concatenate(scales)).size:
        return bool(agrees.all())
    agrees = np.concatenate(codes)
    return bool(agrees.size > wrong_scales and agrees.all())


def _variations(recipe: Recipe, key: str, samples: Sequence[Sample]) -> Iterator[Recipe]:
    option = FAMILIES[recipe.name].options[key]
    values = list(option.choices)
    if option.measures:
        values += _estimates(recipe, option.measures, samples)
    for value in dict.fromkeys(values):
        other = varied(recipe, **{key: value})
        if other and other != recipe and has_format(other, recipe.format):
            yield other
    # An earlier step may have given the right value to the wrong option.
    for rival, each in FAMILIES[recipe.name].options.items():
        if rival != key and each == option and recipe.options[rival] != each.choices[0]:
            moved = varied(recipe, **{key: recipe.options[rival], rival: each.choices[0]})
            yield from [moved] if moved else []


def _estimates(recipe: Recipe, measures: str, samples: Sequence[Sample]) -> Iterator[str]:
    """Candidate values for a numeric option, from the smallest or the largest block's scale."""
    sample = max(samples, key=lambda each: (each.dtype.emax, each.dtype.bits))
    place = np.argmax(sample.amax) if measures == "limit" else np.argmin(sample.amax)
    stored = float(recipe.format.scale.decode(sample.scales)[place])
    top = recipe.unit_amax or recipe.element.max
    if recipe.format.has_zero_points:
        top = recipe.element.max - min(recipe.element.values)
    use = recipe.format.scale_use
    step = abs(stored / top if use is ScaleUse.AMAX else stored)
    step = 1 / step if use is ScaleUse.DIVIDES and step else step
    estimate = step * top if measures != "scale" else step
    if not 1e-45 < estimate < 1e6:
        return
    yield f"1e{math.floor(math.log10(estimate))}"
    yield from (f"{estimate:.{digits}e}" for digits in (0, 2))
    if abs(math.log2(estimate) - round(math.log2(estimate))) < 1e-6:
        yield repr(2.0 ** round(math.log2(estimate)))
    yield str(np.float32(estimate))
