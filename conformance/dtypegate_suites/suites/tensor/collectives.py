"""Collectives on two gloo ranks, which meet through a file and talk over loopback."""

from __future__ import annotations

import datetime
import multiprocessing
import multiprocessing.connection
import os
import socket
import tempfile
import textwrap
import time
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing.connection import Connection

import torch
from torch import distributed as dist

from dtypegate.authoring import Finding, Status, UsageError, describe
from dtypegate_suites.suites.tensor.scripts import StepResults
from dtypegate_suites.suites.tensor.steps import COLLECTIVES, TENSORS, Step, Y
from dtypegate_suites.suites.tensor.twins import InvalidStep, Setup, StepFault, StepRefused, Twins

# Other data and other scales on each rank.
_BY_RANK = "x = x.roll(5 * rank, 0) * (1 - 3.5 * rank)"
_PROGRAM = """\
import os, tempfile
import torch.distributed as dist

def main(rank, x, store):
    dist.init_process_group("gloo", "file://" + store, rank=rank, world_size=2)
{body}

os.environ["GLOO_SOCKET_IFNAME"] = {loopback!r}
torch.set_num_threads(1)
store = os.path.join(tempfile.mkdtemp(), "store")
torch.multiprocessing.start_processes(main, (x, store), nprocs=2, start_method="fork")"""

#: What a rank reports.
Answer = StepFault | StepRefused | InvalidStep | UsageError | None


class _Died(Exception):
    def __init__(self, cause: str, how: str) -> None:
        super().__init__(how)
        self.cause = cause


def check(setup: Setup) -> Iterator[Finding]:
    results, context = StepResults(setup), setup.quantizer.context
    for step in COLLECTIVES:
        source = step.on("t")
        made = [f"{name} = {TENSORS[name]}" for name in ("t", *step.others)]
        repro = setup.program([_on_two_ranks([_BY_RANK, Y, *made, source])])
        if not context.attempt(f"`{source}`", repro, members=[step.name], cause="step"):
            continue
        try:
            rank, answer = _run(setup, step, seconds=context.timeout / 4)
        except _Died as death:
            yield Finding(
                Status.FAIL,
                f"`{source}` {death}",
                members=[step.name],
                cause=f"{death.cause}:step",
                repro=repro,
            )
            continue
        if isinstance(answer, UsageError):
            raise answer
        if isinstance(answer, StepRefused):
            results.refused.append(step.name)
        elif not isinstance(answer, InvalidStep):
            results.add(step, answer and _as_seen_from(rank, answer))
    yield from results.findings()


def _as_seen_from(rank: int, fault: StepFault) -> StepFault:
    *steps, assertion = fault.lines
    program = _on_two_ranks([*steps, f"if rank == {rank}:", f"    {assertion}"])
    return replace(fault, message=f"on rank {rank}, {fault.message}", lines=(program,))


def _on_two_ranks(lines: list[str]) -> str:
    return _PROGRAM.format(body=textwrap.indent("\n".join(lines), "    "), loopback=_loopback())


def _loopback() -> str:
    return "lo0" if "lo0" in (name for _, name in socket.if_nameindex()) else "lo"


def _run(setup: Setup, step: Step, seconds: float) -> tuple[int, Answer]:
    """Run a step, and give the first rank that reports a problem.

    Each step gets new ranks, since one may raise and leave the other waiting.
    """
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        ranks = {}
        for rank in range(2):
            reader, writer = fork.Pipe(duplex=False)
            process = fork.Process(target=_rank, args=(setup, step, rank, folder, writer))
            process.start()
            writer.close()
            ranks[reader] = rank, process
        try:
            answers: dict[int, Answer] = {}
            waiting, deadline = list(ranks), time.monotonic() + seconds
            while waiting:
                ready = multiprocessing.connection.wait(waiting, deadline - time.monotonic())
                if not ready:
                    raise _Died("hang", f"does not end within {seconds:g} s")
                for reader in (each for each in ranks if each in ready):
                    waiting.remove(reader)
                    rank, process = ranks[reader]
                    try:
                        answers[rank] = reader.recv()
                    except EOFError:
                        process.join()
                        how = f"ends rank {rank} with exit status {process.exitcode}"
                        raise _Died("crash", how) from None
                raised = [rank for rank in answers if isinstance(answers[rank], Exception)]
                if raised and not _dies_now(waiting):
                    return raised[0], answers[raised[0]]
            return next(((rank, answers[rank]) for rank in range(2) if answers[rank]), (0, None))
        finally:
            for reader, (_, process) in ranks.items():
                process.kill()
                process.join()
                reader.close()


def _dies_now(readers: list[Connection]) -> bool:
    """Whether another rank is about to report. One may raise just because its peer crashed."""
    return any(reader.poll(0.05) for reader in readers)


def _rank(setup: Setup, step: Step, rank: int, folder: str, parent: Connection) -> None:
    torch.set_num_threads(1)  # a fork has none of its parent's threads
    os.environ["GLOO_SOCKET_IFNAME"] = _loopback()
    limit = datetime.timedelta(seconds=setup.quantizer.context.timeout)
    answer: Answer
    try:
        dist.init_process_group("gloo", f"file://{folder}/store", limit, world_size=2, rank=rank)
        answer = Twins(setup, _BY_RANK, rank=rank, dist=dist).run(step)
    except (StepRefused, InvalidStep) as error:
        answer = error
    except Exception as error:
        answer = UsageError(f"two gloo ranks cannot run here: {describe(error)}")
    parent.send(answer)
    time.sleep(limit.total_seconds())  # leaving would cut off a peer that still reads
