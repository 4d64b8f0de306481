"""Bit-for-bit agreement with vectors from Transformer Engine and torchao, on every backend."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

import refquant as rq
from refquant.backends.torch.codes import pack_nibbles, swizzle, unpack_nibbles, unswizzle
from refquant.formats import FORMATS

DEFAULT = Path(__file__).parents[4] / "shared" / "golden" / "public.npz"
PATH = Path(os.environ.get("REFQUANT_GOLDEN", DEFAULT))
if not PATH.exists():
    pytest.skip("no golden vectors; set REFQUANT_GOLDEN", allow_module_level=True)

with np.load(PATH) as archive:
    GOLDEN = {key: torch.from_numpy(array) for key, array in archive.items()}

ELEMENTS = {dtype.name[-4:].lower(): dtype for dtype in FORMATS}
OPTIONS = {"plain": {}, "pow2": {"pow2_scales": True}, "eps": {"amax_epsilon": 2.0**-10}}
DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}


def cases(family, keep=lambda case: True):
    found = sorted({key.rpartition("/")[0] for key in GOLDEN if key.startswith(f"{family}/")})
    assert found
    return pytest.mark.parametrize("case", list(filter(keep, found)))


def tile(text):
    return tuple(map(int, text.split("x")))


@pytest.fixture
def run(place):
    backend, device = place

    def quantize(kind, element, x, **options):
        if ELEMENTS[element].bits == 6 and backend != "torch":
            pytest.skip("only the torch backend has FP6")
        return kind(ELEMENTS[element], backend=backend, **options)(x.to(device)).cpu()

    return quantize


@cases("cast")
def test_every_bfloat16_value(case, run, stored):
    element = case.split("/")[1]
    x = torch.arange(1 << 16).to(torch.int16).view(torch.bfloat16)
    x = x.nan_to_num(0.0, torch.inf, -torch.inf)
    if ELEMENTS[element].bits == 8:
        codes = run(rq.Float8DelayedScalingQuantizer, element, x.view(256, 256)).codes
    else:  # Half of each block is the format's largest value, which pins the scale to 1.
        largest = FORMATS[ELEMENTS[element]].max
        x = x.clamp(-largest, largest).view(-1, 16)
        blocks = torch.cat((x, torch.full_like(x, largest)), dim=1).view(-1, 128)
        codes = run(rq.MXQuantizer, element, blocks, scale_rule="floor").codes
        codes = (unpack_nibbles(codes) if element == "e2m1" else codes).view(-1, 32)[:, :16]
    assert stored(codes.flatten()) == stored(GOLDEN[f"{case}/q"])


@cases("current")
def test_current_scaling(case, run, stored):
    _, name, element, option = case.split("/")
    t = run(rq.Float8CurrentScalingQuantizer, element, GOLDEN[f"in/{name}"], **OPTIONS[option])
    assert stored(t.scales) == stored(GOLDEN[f"{case}/scale_inv"])
    assert stored(t.codes) == stored(GOLDEN[f"{case}/q"])


@cases("block")
def test_block_scaling(case, run, stored):
    _, name, block, element, option, dtype = case.split("/")
    x = GOLDEN[f"in/{name}"].to(DTYPES[dtype])
    options = {"block": tile(block), "columnwise": name == "ragged", **OPTIONS[option]}
    t = run(rq.Float8BlockQuantizer, element, x, **options)
    for side, suffix in [(t, ""), (t.columnwise, "_t")] if options["columnwise"] else [(t, "")]:
        # The vectors' scales are padded, and transposed for 1x128.
        scales = GOLDEN[f"{case}/scale_inv{suffix}"]
        rows, columns = -(-side.shape[0] // tile(block)[0]), -(-side.shape[1] // 128)
        scales = (scales.T if block == "1x128" else scales)[:rows, :columns]
        assert stored(side.scales) == stored(scales)
        assert stored(side.codes) == stored(GOLDEN.get(f"{case}/q{suffix}", GOLDEN[f"{case}/q"].T))


@cases("kernel_scale")
def test_scale_of_each_amax(case, run, stored):
    _, element, option = case.split("/")
    amax = GOLDEN["in/amax"][:, None]
    # NaN is left out of an amax, so its block is a zero block: the same scale, but for epsilon.
    usable = ~amax.isnan() | (option != "eps")
    t = run(rq.Float8BlockQuantizer, element, amax, **OPTIONS[option])
    expected = torch.ones_like(amax) / GOLDEN[f"{case}/scale"][:, None]
    assert stored(t.scales[usable]) == stored(expected[usable])


@cases("delayed")
def test_delayed_scaling(case, place, stored):
    backend, device = place
    _, element, algorithm, margin = case.split("/")
    options = {"history_len": 4, "amax_algo": algorithm, "margin": int(margin[-1])}
    q = rq.Float8DelayedScalingQuantizer(ELEMENTS[element], backend=backend, **options).to(device)
    for step, amax in enumerate(GOLDEN["in/amax_steps"].to(device)):
        if amax.isnan():  # No input has this amax.
            q.amax_history[0] = amax
        else:
            q(torch.stack((amax / 2, -amax)))
        q.update()
        assert stored(q.amax_history) == stored(GOLDEN[f"{case}/history"][step])
        assert stored(q.scale[0]) == stored(GOLDEN[f"{case}/scale"][step])


@cases("mx")
@pytest.mark.parametrize("dtype", DTYPES)
def test_mx(case, dtype, run, stored):
    _, name, element, rule = case.split("/")
    x, columnwise = GOLDEN[f"in/{name}"].to(DTYPES[dtype]), f"{case}/q_col" in GOLDEN
    t = run(rq.MXQuantizer, element, x, scale_rule=rule, columnwise=columnwise)
    assert stored(t.scales) == stored(GOLDEN[f"{case}/scale"])
    if f"{case}/q" in GOLDEN:
        defined = (t.scales != 255).repeat_interleave(16 if element == "e2m1" else 32, dim=1)
        assert stored(t.codes) == stored(GOLDEN[f"{case}/q"].where(defined, 0))
    if columnwise:
        assert stored(t.columnwise.codes) == stored(GOLDEN[f"{case}/q_col"].T)
        assert stored(t.columnwise.scales) == stored(GOLDEN[f"{case}/scale_col"].T)


@cases("kernel_e8m0")
def test_e8m0_of_each_amax(case, run, stored):
    amax = GOLDEN["in/amax"]
    t = run(rq.MXQuantizer, case.split("/")[1], amax[:, None])
    # Transformer Engine gives infinity 254; here such a block is NaN.
    assert stored(t.scales[:, 0]) == stored(GOLDEN[f"{case}/scale"].where(~amax.isinf(), 255))


@cases("nvfp4_te", keep=lambda case: case.endswith(("1x16", "16x16", "/rht")))
def test_nvfp4(case, run, stored):
    _, name, mode = case.split("/")
    x = GOLDEN[f"in/{name}"].bfloat16()
    # The Hadamard case's row-wise output is the plain one.
    block, columnwise = ((1, 16), False) if mode == "rht" else (tile(mode), f"{case}/q_t" in GOLDEN)
    t = run(rq.NVFP4Quantizer, "e2m1", x, block=block, columnwise=columnwise)
    sides = [(t, x, ""), (t.columnwise, x.T, "_t")] if columnwise else [(t, x, "")]
    for side, values, suffix in sides:
        assert stored(side.amax) == stored(GOLDEN[f"{case}/amax{suffix}"])
        assert stored(side.scales) == stored(GOLDEN[f"{case}/scale{suffix}"])
        # The vectors lose the sign where the scaled value is exactly -0.0.
        scale = side.scales.view(torch.float8_e4m3fn).float().repeat_interleave(16, dim=1)
        step = scale * (side.amax / 2688)
        negative_zero = values.signbit() & ((values == 0) | (values.float() / step == 0))
        expected = GOLDEN[f"{case}/q{suffix}"] | pack_nibbles(negative_zero.to(torch.uint8) * 8)
        assert stored(side.codes) == stored(expected)


@cases("swizzle")
def test_swizzle(case, run, stored):
    linear, swizzled = GOLDEN[f"{case}/linear"], GOLDEN[f"{case}/swizzled"]
    assert stored(swizzle(linear)) == stored(swizzled)
    assert stored(unswizzle(swizzled, *linear.shape)) == stored(linear)
    # An input with these very scale bytes, as far as a finite float32 can have them.
    x = (2.0 ** (linear.clamp(max=252).double() - 125)).float().repeat_interleave(32, dim=1)
    t = run(rq.MXQuantizer, "e2m1", x, scale_rule="floor", scale_layout="swizzled")
    assert stored(t.scales) == stored(swizzled.clamp(max=252))
