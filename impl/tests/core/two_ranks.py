"""A program: QuantizedTensor under torch.distributed, on two gloo ranks. It takes a folder."""

import datetime
import os
import sys
import warnings

import pytest
import torch
import torch._dynamo  # DDP imports it, and the ranks need not both wait for that
from torch import distributed as dist
from torch.distributed import checkpoint
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

import refquant as rq

E4M3 = rq.DType.kFloat8E4M3
MX = rq.MXQuantizer(E4M3)


def data(rank):
    return torch.randn(8, 128, generator=torch.Generator().manual_seed(rank)) * (1 + 9 * rank)


def same(tensor, other):
    return torch.equal(tensor.dequantize(), other.dequantize())


def agree(tensor):
    both = [torch.empty(tensor.shape) for _ in range(2)]
    dist.all_gather(both, tensor.detach().dequantize())
    return torch.equal(*both)


def collectives(rank, folder):
    first, second = MX(data(0)), MX(data(1))
    dist.broadcast(t := MX(data(rank)), 1)
    assert same(t, second)
    dist.all_reduce(t := MX(data(rank)), async_op=True).wait()
    assert same(t, MX(first + second))
    dist.all_gather(both := [MX(data(2)), MX(data(2))], MX(data(rank)))
    assert same(both[0], first) and same(both[1], second)
    t = MX(torch.zeros(16, 128))
    dist.all_gather(list(t.chunk(2)), MX(data(rank)))
    assert same(t, torch.cat([first, second]))
    dist.broadcast(t := MX(data(1)) if rank else data(0), 0)
    assert same(MX(t), first)
    torch.ops._c10d_functional.all_reduce_(t := MX(data(rank)), "sum", dist.group.WORLD.group_name)
    assert same(t, MX(first + second))


def receiving_before_sending(rank, folder):
    received = dist.irecv(t := MX(data(2)), 1 - rank)
    dist.send(MX(data(rank)), 1 - rank)
    received.wait()
    assert same(t, MX(data(1 - rank)))
    assert received.is_completed()
    if rank:
        dist.send(MX(data(3)), 0)
    else:
        assert dist.recv(t) == 1
        assert same(t, MX(data(3)))


def pending_receives_into_one_tensor(rank, folder):
    start, t = dist.irecv if rank else dist.isend, MX(data(rank))
    for work in [start(half, 1 - rank) for half in t.chunk(2)]:
        work.wait()
    assert same(t, MX(data(0)))


def ranks_agree_whatever_their_scales(rank, folder):
    delayed = rq.Float8DelayedScalingQuantizer(E4M3)
    delayed(data(rank))
    delayed.update()
    for q in (delayed, rq.Float8CurrentScalingQuantizer(E4M3), rq.NVFP4Quantizer()):
        dist.broadcast(t := q(data(rank)), 0)
        assert agree(t)
        assert (t - data(0)).norm() < 0.15 * data(0).norm()


def linear(q, rank, bias):
    layer = torch.nn.Linear(128, 8, bias=bias)
    layer.weight = torch.nn.Parameter(q(data(rank)))
    return layer


def ddp(rank, folder):
    tiles, both_ways = (
        rq.Float8BlockQuantizer(E4M3, block=(128, 128)),
        rq.NVFP4Quantizer(columnwise=True),
    )
    for q, bias in ((MX, False), (MX, True), (tiles, False), (both_ways, False)):
        model = torch.nn.parallel.DistributedDataParallel(layer := linear(q, rank, bias))
        assert agree(layer.weight)
        before = layer.weight.detach().dequantize()
        assert torch.allclose(before, q(data(0)).dequantize())
        model(data(rank)).square().mean().backward()
        torch.optim.SGD(model.parameters(), lr=0.01).step()
        assert agree(layer.weight) and not same(layer.weight, before)


def checkpoints(rank, folder):
    mesh = dist.init_device_mesh("cpu", (2,))
    saved = {
        "whole": MX(data(0)),
        "rows": distribute_tensor(data(0), mesh, [Shard(0)]),
        "columns": distribute_tensor(data(0), mesh, [Shard(1)]),
        "shards": DTensor.from_local(MX(data(0).chunk(2)[rank]), mesh, [Shard(0)]),
    }
    checkpoint.save(saved, checkpoint_id=f"{folder}/checkpoint")
    loaded = {name: MX(data(1)) for name in saved}
    checkpoint.load(loaded, checkpoint_id=f"{folder}/checkpoint")
    assert all(same(each, saved["whole"]) for each in loaded.values())
    loaded = {name: DTensor.from_local(MX(data(1)[:4]), mesh, [Shard(0)]) for name in saved}
    checkpoint.load(loaded, checkpoint_id=f"{folder}/checkpoint")
    assert all(same(each.to_local(), saved["shards"].to_local()) for each in loaded.values())


def asynchronous_checkpoints(rank, folder):
    mesh, whole, half = dist.init_device_mesh("cpu", (2,)), MX(data(0)), MX(data(0).chunk(2)[rank])
    saved = {"whole": whole, "view": whole[:], "shards": DTensor.from_local(half, mesh, [Shard(0)])}
    saving = checkpoint.async_save(saved, checkpoint_id=f"{folder}/asynchronous")
    whole.zero_(), half.zero_()
    saving.result()
    loaded = {name: MX(data(1)) for name in saved}
    checkpoint.load(loaded, checkpoint_id=f"{folder}/asynchronous")
    assert all(same(each, MX(data(0))) for each in loaded.values())


def fully_shard_raises(rank, folder):
    mesh, layer = dist.init_device_mesh("cpu", (2,)), linear(MX, 0, True)
    with pytest.raises(NotImplementedError, match="ignored_params"):
        fully_shard(linear(MX, 0, True), mesh=mesh)
    fully_shard(layer, mesh=mesh, ignored_params={layer.weight})
    assert isinstance(layer.weight, rq.QuantizedTensor)


def main(rank, folder):
    limit = datetime.timedelta(seconds=30)
    dist.init_process_group("gloo", f"file://{folder}/store", limit, world_size=2, rank=rank)
    for test in (
        collectives,
        receiving_before_sending,
        pending_receives_into_one_tensor,
        ranks_agree_whatever_their_scales,
        ddp,
        checkpoints,
        asynchronous_checkpoints,
        fully_shard_raises,
    ):
        test(rank, folder)
    dist.barrier()
    os.write(1, b"done\n")


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    warnings.simplefilter("ignore")
    torch.multiprocessing.start_processes(main, (sys.argv[1],), nprocs=2, start_method="fork")
