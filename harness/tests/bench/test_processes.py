import threading
import time

import pytest

from dtypegate.commands.bench.processes import Bench, CaseFailed, Group
from dtypegate.worker.interpreter import Interpreter


def test_a_failure_on_one_side_lets_the_other_finish_its_step(tmp_path):
    started, finished = threading.Event(), threading.Event()

    def work(side):
        if side == 0:
            started.wait()
            raise CaseFailed
        started.set()
        time.sleep(0.2)
        finished.set()

    with Group(Bench([Interpreter()] * 2, tmp_path, timeout=60), hash_seed=1) as group:
        with pytest.raises(CaseFailed):
            group.at_once(work)
        assert finished.is_set()
