"""Rows, integers, given scales, stacks of matrices and tensors from parts."""

import io

import pytest
import torch

import refquant as rq
from refquant import DType

E4M3, INT8, INT4 = DType.kFloat8E4M3, DType.kInt8, DType.kInt4
from_parts = rq.QuantizedTensor.from_parts


def test_int8_rounds_ties_to_even(place):
    backend, device = place
    x = torch.tensor([[127, -127, 0.5, 1.5, -2.5], [0, 0, 0, 0, 0], [254, 3, 5, 0, -1]])
    t = rq.IntQuantizer(INT8, backend=backend)(x.to(device))
    assert t.codes.tolist() == [[127, -127, 0, 2, -2], [0] * 5, [127, 2, 2, 0, 0]]
    assert t.scales.tolist() == [[1], [1], [2]] and t.zero_points is None


def test_zero_points_span_the_values_and_zero(place):
    backend, device = place
    x = torch.tensor([[-55.0, 200, 0], [510, 100, 2], [-255, -1, -1]], device=device)
    t = rq.IntQuantizer(INT8, symmetric=False, backend=backend)(x)
    assert t.zero_points.tolist() == [[-73], [-128], [127]]
    assert t.codes.tolist() == [[-128, 127, -73], [127, -78, -127], [-128, 126, 126]]
    assert torch.equal(t.dequantize(), x)


def test_int4_packs_the_even_code_low():
    t = rq.IntQuantizer(INT4)(torch.tensor([7.0, -7, 1, -1, -3]))
    assert t.codes.tolist() == [0x97, 0xF1, 0x0D]
    assert t.dequantize().tolist() == [7, -7, 1, -1, -3]


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("special", [torch.nan, torch.inf, -torch.inf])
def test_an_integer_block_with_nan_or_infinity_comes_back_as_nan(symmetric, special, place):
    backend, device = place
    x = torch.ones(64, device=device)
    x[3] = special
    values = rq.IntQuantizer(INT8, block=(1, 32), symmetric=symmetric, backend=backend)(x).tolist()
    assert torch.tensor(values[:32]).isnan().all() and values[32:] == pytest.approx([1] * 32)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_a_zero_point_does_not_carry_the_largest_value_to_infinity(dtype, place):
    backend, device = place
    largest = torch.finfo(dtype).max
    x = torch.tensor([[-largest, largest * share / 50] for share in range(51)], dtype=dtype)
    t = rq.IntQuantizer(INT8, symmetric=False, backend=backend)(x.to(device))
    torch.testing.assert_close(t.dequantize().cpu(), x, rtol=0, atol=largest / 100)


def test_a_static_scale_is_kept_and_values_saturate(place):
    backend, device = place
    q, scale = rq.Float8StaticQuantizer(E4M3, backend=backend), torch.tensor(0.11, device=device)
    t = q(torch.tensor([0.22, -1e9, torch.inf], device=device), scale=scale)
    assert t.codes.view(torch.float8_e4m3fn).float().tolist() == [2, -448, 448]
    scale_before = scale.item()
    scale.zero_()
    assert t.scales.tolist() == [scale_before]
    assert t.quantize_(torch.ones(3)).scales.tolist() == [scale_before]
    assert t.quantize_(torch.full((3,), 896.0)).tolist() == [896] * 3


@pytest.mark.parametrize("scale", [0.0, -1.0, float("nan"), float("inf"), None, torch.ones(2)])
def test_a_bad_static_scale(scale):
    with pytest.raises(ValueError, match="scale must"):
        rq.Float8StaticQuantizer(E4M3)(torch.ones(4), scale)


def test_column_scales_have_the_same_values_down_the_columns(device):
    x = torch.randn(2, 3, 300, device=device)
    t = rq.Float8BlockQuantizer(E4M3, scale_layout="column")(x)
    assert torch.equal(t.scales, rq.Float8BlockQuantizer(E4M3)(x).scales)
    for same in (t, t.clone(), t.cpu()):
        assert same.view(6, 300).scales.stride() == (1, 6)


@pytest.mark.parametrize("rows", [128, 70])
@pytest.mark.parametrize("columnwise", [False, True])
def test_each_matrix_of_a_stack_is_as_if_alone(make, rows, columnwise, device, stored):
    x = torch.randn(3, rows, 96, device=device) * torch.tensor([[[1e-3]], [[1]], [[90]]]).to(device)
    t = make(columnwise=columnwise)(x, stacked=True)
    file = io.BytesIO()
    torch.save(t, file)
    file.seek(0)
    assert stored(torch.load(file, weights_only=True)) == stored(t)
    assert stored(t.view(1, *x.shape).view(x.shape)) == stored(t)
    for index, matrix in enumerate(x):
        alone = make(columnwise=columnwise)(matrix)
        for stack, one in [(t, alone), (t.columnwise, alone.columnwise)][: 1 + columnwise]:
            assert stored(stack.codes[index]) == stored(one.codes)
            assert stored(stack.scales[index]) == stored(one.scales)
            assert stored(stack.dequantize()[index]) == stored(one.dequantize())


def test_a_stack_stays_one_when_written_and_compiled(makers, device, stored):
    q, (x, y) = makers["128x128"](), torch.randn(2, 3, 70, 96, device=device)
    torch.compiler.reset()
    t = torch.compile(lambda x: q(x, stacked=True), backend="aot_eager", fullgraph=True)(x)
    assert stored(t) == stored(q(x, stacked=True))
    assert stored(t.quantize_(y)) == stored(q(y, stacked=True))
    with pytest.warns(UserWarning, match="last two dimensions"):
        assert torch.equal(t.view(210, 96), t.dequantize().view(210, 96))


def test_a_stack_takes_a_scale_for_each_matrix(device):
    x, scales = torch.ones(2, 3, 8, device=device), torch.tensor([0.5, 0.25], device=device)
    t = rq.Float8StaticQuantizer(E4M3)(x, scales, stacked=True)
    assert t.scales.tolist() == [[0.5], [0.25]] and torch.equal(t.dequantize(), x)
    x[1] = 448
    assert t.quantize_(x).scales.tolist() == [[0.5], [1]]


@pytest.mark.parametrize("stacked", [False, True])
def test_a_tensor_from_its_own_parts(make, stacked, stored):
    q = make()
    t = q(torch.randn(2, 5, 67).half(), stacked=stacked)
    others = {"amax": t.amax, "zero_points": t.zero_points, "stacked": stacked}
    twin = from_parts(q, t.codes, t.scales, shape=t.shape, dtype=t.dtype, **others)
    assert stored(twin) == stored(t) and stored(twin.dequantize()) == stored(t.dequantize())
    assert twin.codes.data_ptr() == t.codes.data_ptr()


def test_parts_as_other_libraries_hold_them():
    codes = torch.tensor([[1.0, -2], [4, 8]]).to(torch.float8_e4m3fn)
    q, scales = rq.Float8BlockQuantizer(E4M3, block="row"), torch.tensor([2, 0.5]).bfloat16()
    assert from_parts(q, codes.T, scales).tolist() == [[2, 8], [-1, 4]]


CODES, SCALES = torch.zeros(4, 64, dtype=torch.int8), torch.ones(4, 2)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"scales": SCALES.T}, ValueError, r"scales of shape \(4, 2\)"),
        ({"scales": SCALES.int()}, TypeError, "floating point"),
        ({"codes": CODES.to(torch.float8_e4m3fn)}, TypeError, "torch.int8 or torch.uint8"),
        ({"shape": (4, 65)}, ValueError, "codes of shape"),
        ({"zero_points": None}, ValueError, "needs zero_points"),
        ({"zero_points": SCALES.int() * 200}, ValueError, "fit int8"),
        ({"amax": 1.0}, ValueError, "has no amax"),
        ({"dtype": torch.int8}, TypeError, "dtype must be"),
    ],
)
def test_parts_that_do_not_fit(changes, error, words):
    q = rq.IntQuantizer(INT8, block=(1, 32), symmetric=False)
    sound = {"codes": CODES, "scales": SCALES, "zero_points": SCALES.int()}
    assert (from_parts(q, **sound).dequantize() == -1).all()
    with pytest.raises(error, match=words):
        from_parts(q, **sound | changes)


@pytest.mark.parametrize("shape", [(300, 333), (2, 70_001)])
def test_pieces_change_no_byte(make, shape, monkeypatch, stored):
    q, x = make(backend="torch", columnwise=True), torch.randn(shape).bfloat16()
    t = q(x)
    in_pieces = stored(t), stored(t.dequantize())
    monkeypatch.setattr("refquant.backends.torch.pieces._FEWEST", 1 << 30)
    assert (stored(q(x)), stored(t.dequantize())) == in_pieces
