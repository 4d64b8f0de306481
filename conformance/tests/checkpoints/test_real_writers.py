"""A tiny model as compressed-tensors and ModelOpt write it, in each format."""

import sys
from pathlib import Path

import pytest

for needed in ("torch", "transformers", "compressed_tensors", "modelopt"):
    pytest.importorskip(needed)

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import real_writers  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    sizes = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 64}
    config = transformers.LlamaConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("llama")
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(folder)
    return folder


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", real_writers.WRITERS)
def test_an_export_is_sound_and_decodes_as_its_library_does(name, llama, tmp_path, faults):
    folder = real_writers.export(llama, name, tmp_path)
    assert faults(folder) == faults(folder, llama) == {}
    if "AWQ" not in name:  # ModelOpt cannot read those back
        assert real_writers.largest_difference(folder) < 2**-6
