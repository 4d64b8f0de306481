"""Backends go by a recipe's properties, and decline those that they do not list."""

import itertools

import pytest
import torch

import refquant as rq
from refquant import DType, backends
from refquant.granularity import Granularity
from refquant.recipe import Recipe
from refquant.recipes import FAMILIES
from refquant.recipes.family import ScaleRule


class AnyQuantizer(rq.Quantizer):
    _OPTIONS = ()

    def __init__(self, family, dtype, backend="auto", columnwise=False, **options):
        self._configure(family, dtype, backend, columnwise, **options)


@pytest.fixture
def made_up(monkeypatch):
    """Registers a changed copy of a family, and returns its name."""

    def register(model, **changes):
        family = FAMILIES[model]._replace(name="made-up", title="Made up", **changes)
        monkeypatch.setitem(FAMILIES, family.name, family)
        return family.name

    yield register
    Recipe.from_text.cache_clear()
    rq.cache_clear()


def test_an_unknown_family_is_an_error():
    with pytest.raises(ValueError, match=r"'delayed', 'current', .*got 'int8'"):
        Recipe("int8", DType.kFloat8E4M3)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_torch_backend_lists_every_family_whole(name):
    family, (kernel,) = FAMILIES[name], backends.kernels("torch")
    choices = family.elements, family.granularities, family.scale_layouts
    for element, block, layout in itertools.product(*choices):
        named = not isinstance(family.scale_rule, ScaleRule)
        for rule in family.scale_rule[element] if named else [None]:
            assert kernel.recipe_reason(Recipe(name, element, block, rule, layout)) is None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"scale_rule": ScaleRule("percentile")}, "the scale rule 'percentile'"),
        ({"elements": (DType.kByte,)}, "the element kByte"),
        ({"scale_type": DType.kBFloat16}, "the scale type kBFloat16"),
        ({"rounding": "stochastic"}, "the rounding stochastic"),
        ({"scale_layouts": ("diagonal",)}, "the scale layout diagonal"),
        ({"outputs": ("codes", "scales", "zero_points")}, "zero_points"),
    ],
)
def test_every_backend_declines_a_made_up_family(made_up, changes, reason, device):
    name, x = made_up("block", **changes), torch.ones(4, 128, device=device)
    family = FAMILIES[name]
    options = {"block": (1, 128), "scale_layout": family.scale_layouts[0]}
    for backend in ("auto", *backends.BACKENDS):
        q = AnyQuantizer(name, family.elements[0], backend, **options)
        reasons = q.explain(x).reasons
        assert reasons.keys() == set(backends.BACKENDS)
        assert all(text.startswith("declined") and reason in text for text in reasons.values())
        with pytest.raises(rq.NoKernelError, match=reason):
            q(x)


@pytest.mark.parametrize("name", ["current", "1x128", "128x128", "mxfp4-swizzled", "nvfp4-16x16"])
def test_a_family_under_another_name_gives_the_same_bytes(made_up, makers, name, place, stored):
    backend, device = place
    q, x = makers[name](columnwise=True), torch.randn(20, 150, device=device)
    options = Recipe.from_text(q._recipe).options()
    twin = AnyQuantizer(
        made_up(options.pop("scaling")), options.pop("element"), backend, True, **options
    )
    assert stored(twin(x)) == stored(q(x))
    assert stored(twin(x).dequantize()) == stored(q(x).dequantize())


@pytest.mark.parametrize(
    ("model", "options", "granularity", "shape"),
    [
        ("1x128", {}, Granularity(1, None), (3, 128)),
        ("mxfp6", {"scale_rule": "floor"}, Granularity(None, None), (32,)),
    ],
)
def test_a_whole_dimension_is_resolved_against_the_shape(
    made_up, makers, model, options, granularity, shape, stored
):
    q, x = makers[model](), torch.randn(shape)
    name = made_up(Recipe.from_text(q._recipe).scaling, granularities={None: granularity})
    whole = AnyQuantizer(name, q.dtype, **options)
    assert stored(whole(x)) == stored(q(x))
    wider = whole(torch.cat((x, x), -1))
    assert stored(wider.scales) == stored(q(x).scales)
    assert stored(wider.dequantize()) == stored(torch.cat([q(x).dequantize()] * 2, -1))


def test_the_gpu_backends_decline_a_block_that_they_do_not_list(made_up, device):
    name = made_up("block", granularities={None: Granularity(None, 1)})
    explanation = AnyQuantizer(name, DType.kFloat8E4M3).explain(torch.ones(4, 128, device=device))
    assert explanation.kernel == "torch"
    assert all("the granularity Mx1" in text for text in explanation.reasons.values())
