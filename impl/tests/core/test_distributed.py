from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(not torch.distributed.is_gloo_available(), reason="needs gloo")
def test_collectives_ddp_and_checkpoints_on_two_ranks(python, tmp_path):
    assert python(Path(__file__).with_name("two_ranks.py"), tmp_path).split() == ["done"] * 2
