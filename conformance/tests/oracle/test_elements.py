"""The oracle's formats against ml_dtypes, over every code."""

import numpy as np
import pytest

from dtypegate_suites.oracle.elements import decode, encode, midpoints, round_to
from dtypegate_suites.oracle.formats import BFLOAT16, ELEMENTS, FLOAT16
from dtypegate_suites.oracle.storage import E8M0_SCALE

ml_dtypes = pytest.importorskip("ml_dtypes")

PEERS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}


@pytest.mark.parametrize("name", PEERS)
def test_every_code_decodes_alike(name):
    codes = np.arange(2 ** ELEMENTS[name].bits, dtype=np.uint8)
    ours, theirs = decode(codes, ELEMENTS[name]), codes.view(PEERS[name]).astype(np.float32)
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]))


@pytest.mark.parametrize("name", PEERS)
def test_every_bfloat16_and_every_near_tie_encodes_alike(name):
    element = ELEMENTS[name]
    halfway = midpoints(element)
    near = [np.nextafter(halfway, np.float32(side)) for side in (0, np.inf)]
    values = np.concatenate([BFLOAT16.magnitudes, [np.inf], halfway, *near]).astype(np.float32)
    values = np.concatenate([values, -values])
    theirs = values.clip(-element.max, element.max).astype(PEERS[name]).view(np.uint8)
    np.testing.assert_array_equal(encode(values, element), theirs)


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
def test_nan_stays_nan(name):
    assert np.isnan(encode(np.float32([np.nan, -np.nan]), ELEMENTS[name]).view(PEERS[name])).all()


def test_every_e8m0_byte_decodes_alike():
    stored = np.arange(256, dtype=np.uint8)
    theirs = stored.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
    np.testing.assert_array_equal(E8M0_SCALE.decode(stored), theirs)


@pytest.mark.parametrize(("dtype", "peer"), [(BFLOAT16, ml_dtypes.bfloat16), (FLOAT16, np.float16)])
def test_rounding_to_an_input_format(dtype, peer):
    random = np.random.default_rng(0)
    values = (random.normal(size=20_000) * np.exp2(random.integers(-140, 12, 20_000))).astype("f4")
    np.testing.assert_array_equal(round_to(values, dtype), values.astype(peer).astype(np.float32))
