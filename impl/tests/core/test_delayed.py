import copy

import pytest
import torch

import refquant as rq


def delayed(**options):
    return rq.Float8DelayedScalingQuantizer(rq.DType.kFloat8E4M3, history_len=3, **options)


def step(q, *values, device="cpu"):
    t = q(torch.tensor(values, device=device))
    q.update()
    return t


@pytest.mark.parametrize(
    ("options", "scales"),
    [
        ({}, [64, 64, 64, 64, 256]),
        ({"amax_algo": "most_recent"}, [64, 256, 256, 512, 512]),
        ({"margin": 2}, [16, 16, 16, 16, 64]),
    ],
)
def test_a_step_uses_the_scale_of_the_one_before(options, scales, place):
    backend, device = place
    q, used = delayed(backend=backend, **options), 1.0
    for amax, scale in zip([7.0, 1.75, 0.0, 0.875, 0.875], scales, strict=True):
        assert step(q, -amax, torch.nan, device=device).scales.item() == 1 / used
        used = q.scale.item()
        assert used == scale


@pytest.mark.parametrize("requires_grad", [False, True])
def test_calls_in_one_step_share_an_amax(requires_grad):
    q = delayed()
    for value in (2.0, -7.0, 3.0):
        assert q(torch.tensor([value], requires_grad=requires_grad)).amax is None
    assert q.amax_history.tolist() == [7, 0, 0]
    assert not q.amax_history.requires_grad


def test_an_infinite_amax_keeps_the_scale():
    q = delayed()
    step(q, 7.0)
    step(q, torch.inf)
    assert q.scale.item() == 64


def test_state_travels_with_a_module_and_stays_float32():
    model, twin = (torch.nn.ModuleDict({"q": delayed()}) for _ in range(2))
    step(model.q, 3.0)
    model.bfloat16()
    assert model.q.scale.item() == torch.tensor(448 / 3).item()
    assert list(model.state_dict()) == ["q.scale", "q.amax_history"]
    twin.load_state_dict(model.state_dict())
    independent = copy.deepcopy(twin)
    step(twin.q, 7.0)
    assert independent.q.amax_history.tolist() == [0, 0, 3]
    assert torch.equal(independent.q.scale, model.q.scale)


def test_meta_input_leaves_the_state_alone():
    q = delayed()
    assert q(torch.ones(2, device="meta")).is_meta
    assert q.scale.item() == 1


def test_reducing_needs_a_process_group():
    with pytest.raises(RuntimeError, match="init_process_group"):
        delayed(reduce_amax=True).update()


TWO_RANKS = """
import copy, multiprocessing, os, pickle, sys, torch, torch.distributed as dist, refquant as rq
os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"

def rank(index):
    dist.init_process_group("gloo", f"file://{sys.argv[1]}", rank=index, world_size=2)
    alone = [dist.new_group([0]), dist.new_group([1])][index]
    scales = []
    for options in ({"reduce_amax": True}, {}, {"process_group": alone}):
        q = copy.deepcopy(rq.Float8DelayedScalingQuantizer(7, **options))
        for amax in ([1.75, 7.0], [14.0, 0.0]):
            q(torch.tensor([amax[index]]))
            q.update()
            scales.append(pickle.loads(pickle.dumps(q)).scale.item())
    sys.stdout.write(f"{index} {scales}\\n")
    dist.destroy_process_group()

other = multiprocessing.get_context("fork").Process(target=rank, args=(1,))
other.start()
rank(0)
other.join()
"""


@pytest.mark.skipif(not torch.distributed.is_gloo_available(), reason="needs gloo")
def test_two_ranks_agree_on_the_largest_amax(python, tmp_path):
    assert set(python("-c", TWO_RANKS, tmp_path / "store").splitlines()) >= {
        "0 [64.0, 32.0, 256.0, 32.0, 256.0, 32.0]",
        "1 [64.0, 32.0, 64.0, 64.0, 64.0, 64.0]",
    }


@pytest.mark.parametrize(
    "register",
    [
        torch.nn.Module.register_forward_hook,
        torch.nn.Module.register_forward_pre_hook,
        torch.nn.Module.register_full_backward_hook,
        torch.nn.Module.register_full_backward_pre_hook,
        lambda q, hook: torch.nn.modules.module.register_module_forward_hook(hook),
        lambda q, hook: torch.nn.modules.module.register_module_forward_pre_hook(hook),
    ],
)
def test_hooks_run(register):
    q, x, seen = delayed(), torch.ones(2, 4, requires_grad=True), []
    q(x)
    with register(q, lambda module, *_: seen.append(module)):
        q(x).dequantize().sum().backward()
    q(x)
    assert seen == [q]


def test_a_subclass_may_take_more_arguments():
    class Shifted(rq.Float8DelayedScalingQuantizer):
        def forward(self, x, shift=0):
            return super().forward(x + shift)

    q, x = Shifted(rq.DType.kFloat8E4M3), torch.ones(1)
    assert [t.dequantize().item() for t in (q(x), q(x, 1), q(x, shift=2))] == [1, 2, 3]
