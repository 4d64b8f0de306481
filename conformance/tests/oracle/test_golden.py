"""The oracle against vectors that Transformer Engine, torchao and nvFuser produced."""

from pathlib import Path

import numpy as np
import pytest

from dtypegate_suites.oracle.elements import encode
from dtypegate_suites.oracle.formats import BFLOAT16, ELEMENTS, FLOAT32
from dtypegate_suites.oracle.recipes import parse_recipe
from dtypegate_suites.oracle.reference import quantize
from dtypegate_suites.oracle.tiling import Tiling

VECTORS = Path(__file__).parents[4] / "shared" / "golden" / "public.npz"
FP8_OPTIONS = {"plain": "", "pow2": "pow2_scales=true", "eps": f"amax_epsilon={2**-10}"}
MX_NAMES = {8: "mxfp8", 6: "mxfp6", 4: "mxfp4"}


@pytest.fixture(scope="module")
def golden():
    if not VECTORS.exists():
        pytest.skip("the golden vectors are not beside this checkout")
    return dict(np.load(VECTORS))


def entries(golden, prefix):
    """The path and the leaves of each entry under a prefix."""
    found = {}
    for key, array in golden.items():
        head, *path, leaf = key.split("/")
        if head == prefix:
            found.setdefault(tuple(path), {})[leaf] = array
    assert found
    return found.items()


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    assert actual.tobytes() == expected.tobytes()


def test_cast(golden):
    values = (np.arange(65536, dtype=np.uint32) << 16).view(np.float32)
    values[np.isnan(values)] = 0
    for (element,), leaves in entries(golden, "cast"):
        assert_same(encode(values, ELEMENTS[element]), leaves["q"])


def test_current_scaling(golden):
    for (name, element, option), leaves in entries(golden, "current"):
        recipe = parse_recipe(f"fp8-current:element={element},{FP8_OPTIONS[option]}")
        result = quantize(golden[f"in/{name}"], recipe)
        assert_same(result.codes, leaves["q"])
        assert_same(result.scales, leaves["scale_inv"])


def test_block_scaling(golden):
    for (name, tile, element, option, dtype), leaves in entries(golden, "block"):
        recipe = parse_recipe(f"fp8-block:block={tile},element={element},{FP8_OPTIONS[option]}")
        result = quantize(golden[f"in/{name}"], recipe, BFLOAT16 if dtype == "bf16" else FLOAT32)
        padded = leaves["scale_inv"].T if tile == "1x128" else leaves["scale_inv"]
        rows, columns = result.scales.shape
        assert_same(result.codes, leaves["q"])
        assert_same(result.scales, padded[:rows, :columns])


def test_scales_of_the_kernels(golden):
    amax, finite = golden["in/amax"], np.isfinite(golden["in/amax"])
    for (element, option), leaves in entries(golden, "kernel_scale"):
        recipe = parse_recipe(f"fp8-current:element={element},{FP8_OPTIONS[option]}")
        assert_same(recipe.scaling(amax, np.float32(0), FLOAT32).factor, leaves["scale"])
    for (element,), leaves in entries(golden, "kernel_e8m0"):
        stored = parse_recipe(f"mxfp8:element={element}").scaling(amax, np.float32(0), FLOAT32)[0]
        assert_same(stored[finite], leaves["scale"][finite])


def test_mx(golden):
    for (name, element, rule), leaves in entries(golden, "mx"):
        family = MX_NAMES[ELEMENTS[element].bits]
        recipe = parse_recipe(f"{family}:element={element},scale_rule={rule}")
        result = quantize(golden[f"in/{name}"], recipe)
        assert_same(result.scales, leaves["scale"])
        if "q" in leaves:
            meant = result.tiling.per_element(result.scales != 255)
            assert_same(result.codes[meant], result.tiling.load_codes(leaves["q"])[meant])


def test_nvfp4_of_transformer_engine(golden):
    for (name, block), leaves in entries(golden, "nvfp4_te"):
        if block in ("1x16", "16x16"):
            result = quantize(golden[f"in/{name}"], parse_recipe(f"nvfp4:block={block}"))
            # Its Python reference drops the sign of an exact -0.0, which hardware keeps.
            codes = np.where(result.scaled == 0, np.uint8(0), result.codes)
            assert_same(result.tiling.store_codes(codes), leaves["q"])
            assert_same(result.scales, leaves["scale"])
            assert_same(result.tensor_amax, leaves["amax"])


@pytest.mark.parametrize(
    ("prefix", "variants"),
    [
        ("nvfp4_ao", {"single": "torchao-single", "two": "torchao"}),
        ("nvfp4_nvfuser", {"two": "nvfuser"}),
    ],
)
def test_nvfp4_variants(golden, prefix, variants):
    for (name, levels), leaves in entries(golden, prefix):
        result = quantize(golden[f"in/{name}"], parse_recipe(f"nvfp4:variant={variants[levels]}"))
        assert result.defined.all()
        assert_same(result.tiling.store_codes(result.codes), leaves["q"])
        assert_same(result.scales, leaves["scale"])


def test_swizzle(golden):
    for _, leaves in entries(golden, "swizzle"):
        rows, columns = leaves["linear"].shape
        layout = Tiling(parse_recipe("mxfp8:scale_layout=swizzled").format, (rows, 32 * columns))
        assert_same(layout.store_scales(leaves["linear"]), leaves["swizzled"])
