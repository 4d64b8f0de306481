"""Quantize a tiny Qwen3-MoE with random weights to FP8 and save it, both with transformers.

No fault is planted: the one that dtypegate finds is that of transformers 5.27.1.

pip install torch transformers==5.27.1
python examples/export_moe.py moe
dtypegate check moe/fp8
"""

import argparse
from pathlib import Path
from unittest import mock

import torch
from transformers import FineGrainedFP8Config, Qwen3MoeConfig, Qwen3MoeForCausalLM
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

CONFIG = Qwen3MoeConfig(
    num_hidden_layers=1,
    hidden_size=256,
    num_attention_heads=2,
    num_key_value_heads=2,
    num_experts=4,
    num_experts_per_tok=2,
    moe_intermediate_size=128,
    vocab_size=128,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    torch.manual_seed(0)
    Qwen3MoeForCausalLM(CONFIG).bfloat16().save_pretrained(folder / "original")
    # transformers asks for a GPU here, but quantizing and saving need none.
    with mock.patch.object(FineGrainedFP8HfQuantizer, "validate_environment"):
        model = Qwen3MoeForCausalLM.from_pretrained(
            folder / "original", quantization_config=FineGrainedFP8Config()
        )
    model.save_pretrained(folder / "fp8")


if __name__ == "__main__":
    main()
