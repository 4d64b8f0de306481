import io
import pickle
from pathlib import Path

import pytest
import torch

import refquant as rq
from refquant import DType, checkpoint

FIXTURES = Path(__file__).parent / "fixtures"


def reloaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=True, **options)


def test_round_trips(make, device, stored):
    q = make(columnwise=True, backend="torch")
    t = q(torch.randn(3, 40, device=device, dtype=torch.float16))
    pickled = [pickle.loads(pickle.dumps((q, t), protocol)) for protocol in range(6)]
    for new_q, new_t in [reloaded((q, t)), *pickled]:
        assert (repr(new_q), repr(new_t), stored(new_t)) == (repr(q), repr(t), stored(t))
    on_cpu = reloaded(t, map_location="cpu")
    assert on_cpu.is_cpu
    assert stored(on_cpu.dequantize()) == stored(t.dequantize())


def test_a_parameter_stays_one():
    loaded = reloaded(torch.nn.Parameter(rq.NVFP4Quantizer()(torch.ones(4))))
    assert isinstance(loaded, torch.nn.Parameter)
    assert isinstance(loaded, rq.QuantizedTensor)
    assert loaded.requires_grad


def test_the_native_enum_loads_as_dtype():
    assert reloaded(rq.native.DType.kFloat8E5M2) is DType.kFloat8E5M2


LOAD_FIXTURES = """
import sys, torch, refquant as rq
assert not {"triton", "torch._dynamo"} & set(sys.modules) and not torch.cuda.is_initialized()
for path in sys.argv[1:]:
    saved = torch.load(path, weights_only=True, map_location="cpu")
    assert saved["dtype"] is saved["native"] is rq.DType.kFloat8E5M2
    for q, t, values in saved["cases"]:
        assert torch.equal(t.dequantize(), values), q
        given = [t.scales] if isinstance(q, rq.Float8StaticQuantizer) else []
        assert torch.equal(q(saved["x"], *given).codes, t.codes), q
        assert torch.equal(q(saved["x"], *given).columnwise.scales, t.columnwise.scales), q
        print(type(q).__name__)
"""


def test_every_format_version_loads_in_a_fresh_process(python):
    paths = [FIXTURES / f"version{n}.pt" for n in range(1, checkpoint.FORMAT_VERSION + 1)]
    paths.append(FIXTURES / "version1-inference.pt")
    kinds = {name for name in rq.__all__ if name.endswith("Quantizer")} - {"Quantizer"}
    assert set(python("-c", LOAD_FIXTURES, *paths).split()) == kinds


@pytest.fixture(params=[True, False], ids=["weights_only", "pickle"])
def released(request):
    """What release 0b387a8 wrote. The file names that release's modules: never write it again."""
    return torch.load(FIXTURES / "release-0b387a8.pt", weights_only=request.param)


def test_released_quantizers_and_tensors_load_whole(released, stored):
    for case in released["cases"]:
        q, t = case["quantizer"], case["tensor"]
        assert (repr(q), repr(t)) == case["reprs"]
        assert isinstance(t, torch.nn.Parameter) == case["parameter"]
        assert stored(t.dequantize()) == stored(case["values"])
        assert stored(q(released["x"].to(t.dtype))) == stored(t)
    assert {type(case["quantizer"]).__name__ for case in released["cases"]} == {
        "Float8BlockQuantizer",
        "Float8CurrentScalingQuantizer",
        "Float8DelayedScalingQuantizer",
        "MXQuantizer",
        "NVFP4Quantizer",
    }


def test_a_released_state_dict_loads(released, stored):
    x, linear = released["x"], torch.nn.Linear(35, 2, bias=False)
    linear.weight = torch.nn.Parameter(rq.NVFP4Quantizer()(torch.zeros(2, 35)))
    delayed = rq.Float8DelayedScalingQuantizer(DType.kFloat8E5M2, history_len=3)
    model = torch.nn.ModuleDict({"linear": linear, "quantizer": delayed})
    model.load_state_dict(released["state_dict"])
    assert stored(linear.weight) == stored(rq.NVFP4Quantizer()(x[0, :2]))
    assert delayed.amax_history.tolist() == [0, 0, x.abs().max().item()]
    assert delayed.scale == torch.tensor(57344.0) / x.abs().max()


def test_an_unknown_version_is_refused(makers, monkeypatch):
    delayed = makers["delayed"]()
    for value in (makers["nvfp4"](), delayed, delayed(torch.ones(4))):
        with monkeypatch.context() as patch:
            patch.setattr(checkpoint, "FORMAT_VERSION", 99)
            future = pickle.dumps(value)
        with pytest.raises(ValueError, match=r"version 99.*upgrade"):
            pickle.loads(future)
    state = delayed.state_dict()
    state._metadata[""]["version"] = 99
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        delayed.load_state_dict(state)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(shape=(400, 64)),
        lambda state: state.update(dtype=torch.int8),
        lambda state: state["parts"].pop("amax"),
        lambda state: state["parts"].update(codes=torch.zeros(1, dtype=torch.uint8).expand(4, 32)),
        lambda state: state["parts"].update(columnwise=torch.zeros(64, 4)),
        lambda state: state["recipe"].update(element=99),
        lambda state: state.pop("recipe"),
    ],
)
def test_a_damaged_tensor_is_refused(damage):
    state = checkpoint.tensor_state(rq.NVFP4Quantizer()(torch.ones(4, 64)))
    damage(state)
    with pytest.raises(ValueError, match="damaged QuantizedTensor"):
        checkpoint.load_tensor(state)
