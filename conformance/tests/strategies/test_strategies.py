import enum
import subprocess
import sys

import pytest
from hypothesis import Phase, find, given, settings

from dtypegate import UsageError
from dtypegate_suites import strategies

QUICK = settings(derandomize=True, database=None, deadline=None, phases=[Phase.generate])


class Kind(enum.IntEnum):
    BYTE, E4M3, E5M2 = 0, 1, 2


class Swapped(enum.IntEnum):
    kBYTE, kE5M2, kE4M3 = 0, 1, 2


def drawn(strategy, most=100):
    examples = []
    settings(QUICK, max_examples=most)(given(strategy)(lambda each: examples.append(each)))()
    return examples


def test_members_come_from_a_type_or_a_target():
    assert set(drawn(strategies.members(Kind))) == set(Kind)
    assert set(drawn(strategies.members("os:SEEK_*"))) >= {0, 1, 2}
    with pytest.raises(UsageError, match="not one enum"):
        strategies.members("signal")


def test_pairs_go_by_name_so_a_renumbering_is_found():
    pairs = strategies.equal_pairs(Kind, Swapped, strip_prefix="k")
    assert {(a.name, b.name) for a, b in drawn(pairs)} == {(k.name, f"k{k.name}") for k in Kind}
    assert find(pairs, lambda pair: pair[0] != pair[1], settings=QUICK)[0] is not Kind.BYTE
    with pytest.raises(UsageError, match="strip_prefix"):
        strategies.equal_pairs(Kind, "signal:Signals")


def test_foreign_operands_are_varied():
    kinds = {type(each).__name__ for each in drawn(strategies.foreign_operands(), most=300)}
    assert kinds >= {"NoneType", "int", "float", "str", "tuple", "Stranger"}


def test_hard_tensors_are_whole_blocks_of_the_recipe():
    pytest.importorskip("torch")
    tensors = drawn(strategies.hard_tensors("mxfp4"), most=10)
    assert tensors
    assert all(x.shape[1] % 32 == 0 and x.isfinite().all() for x in tensors)


def test_only_tensors_need_torch():
    program = "import sys, dtypegate_suites.strategies; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
