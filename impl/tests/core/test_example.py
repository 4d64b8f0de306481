from pathlib import Path

import pytest
import torch

EXAMPLE = Path(__file__).parents[3] / "examples" / "quantize_model.py"


def test_the_model_example_reports_size_and_error(python, tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    weights = {"layer.weight": torch.randn(512, 512), "layer.bias": torch.randn(512)}
    safetensors.save_file(weights, tmp_path / "model.safetensors")
    lines = python(EXAMPLE, tmp_path / "model.safetensors").splitlines()
    rows = {line[:12].strip(): line[12:].replace("%", "").split()[1:3] for line in lines[3:]}
    assert len(rows) == 9
    assert list(map(float, rows["FP8 delayed"])) == pytest.approx([8.0, 2.65], abs=0.15)
    assert list(map(float, rows["NVFP4"])) == pytest.approx([4.5, 9.5], abs=0.15)
