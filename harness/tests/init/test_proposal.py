import pytest

from dtypegate.commands.init.proposal import propose
from dtypegate.model.spec import SubjectSpec
from dtypegate.worker.discovery import FoundEnum

MEMBERS = {"BYTE": 0, "HALF": 1, "E4M3": 2, "E5M2": 3}


def seen(target, members=MEMBERS, **fields):
    is_native = "._C" in target
    usual = {"origin": target, "is_own": True, "is_offered": True, "is_native": is_native}
    return FoundEnum(target=target, members=members, family="standard", **{**usual, **fields})


def proposed(*found_enums, declared=()):
    return {spec.target: spec.mirror for spec in propose(found_enums, declared)}


@pytest.mark.parametrize(
    "twin",
    [
        seen("lib._C:Kind"),
        seen("lib._C:NativeKind"),
        seen("lib._C:Kind", {**MEMBERS, "E2M1": 4}),
        seen("lib._C:Kind", {**MEMBERS, "E4M3": 3, "E5M2": 2}),
    ],
    ids=["same", "other name", "one more member", "swapped"],
)
def test_a_twin_is_a_mirror_even_after_it_has_drifted(twin):
    assert proposed(seen("lib:Kind"), twin) == {"lib:Kind": twin.target}


@pytest.mark.parametrize(
    "others",
    [
        [seen("lib._C:Kind", {"CPU": 0, "CUDA": 1})],
        [seen("lib._C:Kind", {"BYTE": 0, "INT": 1, "HALF": 2, "E4M3": 3, "E5M2": 4})],
        [seen("lib._C:Storage", {**MEMBERS, "E2M1": 4})],
        [seen("lib.onnx:Kind")],
        [seen("lib._C.a:Kind"), seen("lib._C.b:Kind")],
    ],
    ids=["name alone", "numbered differently", "a superset", "both in Python", "a tie"],
)
def test_a_look_alike_is_a_subject_of_its_own(others):
    found_enums = [seen("lib:Kind"), *others]
    assert proposed(*found_enums) == {each.target: None for each in found_enums}


def test_a_type_goes_by_the_name_that_users_write():
    origin = "lib.core.types:Kind"
    names = [seen(origin), seen("lib.ops:Kind", origin=origin, is_offered=False)]
    assert list(proposed(*names)) == [origin]
    assert list(proposed(*names, seen("lib:Kind", origin=origin))) == ["lib:Kind"]
    assert proposed(*names, declared=[SubjectSpec(target="lib.ops")]) == {}


def test_a_private_python_type_counts_only_where_there_is_nothing_else():
    private = seen("lib._state:Phase", {"A": 0})
    assert list(proposed(private, seen("lib:Kind"))) == ["lib:Kind"]
    assert list(proposed(private)) == ["lib._state:Phase"]


def test_a_private_python_copy_is_no_twin():
    assert proposed(seen("lib:Kind"), seen("lib._decomp:Kind")) == {"lib:Kind": None}


def test_a_module_full_of_enums_is_one_entry_unless_one_is_borrowed():
    many = [seen(f"lib.driver:Kind{n}") for n in range(20)]
    assert list(proposed(*many)) == ["lib.driver"]
    assert len(proposed(*many, seen("lib.driver:dtype", is_own=False))) == 20
