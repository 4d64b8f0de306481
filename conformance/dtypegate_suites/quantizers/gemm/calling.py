"""Finding the dtypes and ranks that a GEMM expects, which its recipe does not say."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

from dtypegate.authoring import Context
from dtypegate_suites.quantizers.errors import Crashed, Malformed, Raised
from dtypegate_suites.quantizers.gemm.mistakes import find_mistake
from dtypegate_suites.quantizers.gemm.storage import Storage, operand_recipes
from dtypegate_suites.quantizers.gemm.trials import Gemm, Trial
from dtypegate_suites.quantizers.ops.binding import Binding


def with_storages(binding: Binding, context: Context) -> Binding:
    """Bind the first storages that give the right product, or else those that come nearest."""
    recipes = operand_recipes(binding.subject.spec)
    tried: dict[str, tuple[float, Binding]] = {}
    for choices in itertools.product((True, False), (True, False), ("matrix", "flat", "scalar")):
        each = replace(binding, storages=tuple(Storage(recipe, *choices) for recipe in recipes))
        if each.arguments in tried:
            continue
        tried[each.arguments], gemm = (math.inf, each), Gemm(each, context)
        try:
            product = gemm.run(Trial(gemm.plain))
        except Crashed:
            raise
        except (Raised, Malformed):
            continue
        if not product.wrong.any():
            return each
        # A wrong dtype gives far larger errors than any mistake, so prefer a recognised mistake.
        tried[each.arguments] = (-1 if find_mistake(product) else min(product.error, 1e30)), each
    return min(tried.values(), key=lambda pair: pair[0])[1]
