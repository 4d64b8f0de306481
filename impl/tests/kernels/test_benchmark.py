"""The GPU benchmark's parts that need no GPU."""

import importlib
import json
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[3]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "impl" / "benchmarks" / "gpu")
    yield importlib.import_module
    for name in ("cases", "chart", "libraries", "measure", "peers", "timing"):
        sys.modules.pop(name, None)


def test_the_chart_shows_the_recorded_results(load):
    results = json.loads((ROOT / "results" / "gpu" / "h100.json").read_text())
    assert load("chart").svg(results) == (ROOT / "docs" / "gpu-benchmark.svg").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "fp8-current",
        "fp8-128x128",
        "mxfp4",
        "dequantize-nvfp4",
        "int8-row",
        "rmsnorm-fp8-1x128",
        "silu-mul-fp8-row",
    ],
)
def test_a_peer_passes_the_check_only_for_the_same_input(load, name):
    cases, measure, peer = load("cases"), load("measure"), load("peers").PLAIN[name]
    case = cases.CASES[name]
    x = torch.randn(128, 256, generator=torch.Generator().manual_seed(0)).bfloat16()
    function, (argument, other) = case.prepare("torch", [x, x.flip(1)])
    wanted = cases.stored_parts(function(*argument))
    right, wrong = (
        measure.mismatch(peer(*case.plain_arguments(given))[:1], wanted)
        for given in (argument, other)
    )
    assert right < measure.PEER_MISMATCH < wrong
