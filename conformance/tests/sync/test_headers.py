"""Names and values against a C or C++ header."""

import importlib.metadata
import re

import pytest

import dtypegate

pytestmark = pytest.mark.usefixtures("compiler")

PYTHON = """
from enum import IntEnum

Kind = IntEnum("Kind", {"F32": 0, "F16": 1})
Swapped = IntEnum("Swapped", {"F32": 1, "F16": 0})
Longer = IntEnum("Longer", {"F32": 0, "F16": 1, "F8": 2})
Single = IntEnum("Single", {"F32": 0})
"""
HEADERS = {
    "plain.h": "namespace lib { enum class Kind : char { F32 = 0, F16 = 1, kNumTypes }; }",
    "c.h": "int class; typedef enum { LIB_F32 = 0, LIB_F16 = 1 } kind_t;",
    "partial.cuh": """
        #include "absent/config.h"
        __global__ void kernel(absent::Pointer p);
        struct Tensor { enum ABSENT_API Kind { F32 = 0, F16 = 1 }; };
    """,
    "template.h": "template <class T> struct Box { enum Kind { F32 = 0, F16 = 1 }; };",
    "open.h": '#include "absent.h"\nenum Kind { F32 = ABSENT_BASE, F16 };',
    "many.h": """
        namespace old { enum class Layout { Left, Right }; enum class Mode { On, Off }; }
        namespace now { enum class Mode { Off, On }; }
        enum ElementType { Byte, Half, Float };
    """,
}
CASES = {
    "same": ("Kind", "plain.h", {"enum": "lib::Kind"}, []),
    "found by its members": ("Swapped", "plain.h", {}, ["fail sync.values F32 F16"]),
    "longer": ("Longer", "plain.h", {"enum": "Kind"}, ["fail sync.names F8"]),
    "shorter": ("Single", "plain.h", {"enum": "Kind"}, ["fail sync.names F16"]),
    "c": (
        "Swapped",
        "c.h",
        {"enum": "kind_t", "strip_prefix": "LIB_"},
        ["fail sync.values F32 F16"],
    ),
    "partial": ("Swapped", "partial.cuh", {"enum": "Kind"}, ["fail sync.values F32 F16"]),
    "template": ("Swapped", "template.h", {"enum": "Kind"}, ["fail sync.values F32 F16"]),
    "two headers": ("Kind", ["many.h", "plain.h"], {"enum": "Kind"}, []),
    "open": ("Kind", "open.h", {"enum": "Kind"}, ["error sync.names", "error sync.values"]),
    "defined": ("Kind", "open.h", {"enum": "Kind", "define": "ABSENT_BASE=0"}, []),
    "no match": ("Kind", "many.h", {}, ["error sync.names", "error sync.values"]),
    "mirror too": (
        "Kind",
        "open.h",
        {"enum": "Kind", "mirror": "kinds:Swapped"},
        ["error sync.names", "error sync.values", "fail sync.values F32 F16"],
    ),
}


@pytest.fixture(scope="module")
def checked(library):
    library.write("kinds.py", PYTHON)
    library.write("strangers.py", "import enum; Colour = enum.IntEnum('Colour', 'Red Blue')")
    library.write(
        "bindings.py",
        """
        from enum import IntEnum
        Layout = IntEnum("Layout", "Row Column")
        Mode = IntEnum("Mode", "On Off", start=0)
        class now:
            Mode = IntEnum("Mode", "Off On", start=0)
        DType = IntEnum("DType", "Byte Float Half", start=0)
        """,
    )
    for name, text in HEADERS.items():
        library.write(name, text)
    subjects = {
        name: {"target": f"kinds:{target}", "header": header, **keys}
        for name, (target, header, keys, _) in CASES.items()
    }
    modules = {name: {"target": name, "header": "many.h"} for name in ("bindings", "strangers")}
    return library.check(subjects | modules)


@pytest.mark.parametrize("case", CASES)
def test_verdict(checked, case):
    assert checked.faults(case) == CASES[case][3]


SWAP_IN_PYTHON = ("kinds.py", '"F32": 1, "F16": 0', '"F32": 0, "F16": 1')


@pytest.mark.parametrize(
    ("case", "mends"),
    [
        ("longer", [("kinds.py", ', "F8": 2', ""), ("plain.h", "kNumTypes", "F8")]),
        ("shorter", [("kinds.py", '{"F32": 0}', "'F32 F16'"), ("plain.h", "F16 = 1,", "")]),
        ("c", [SWAP_IN_PYTHON, ("c.h", "0, LIB_F16 = 1", "1, LIB_F16 = 0")]),
        ("partial", [SWAP_IN_PYTHON, ("partial.cuh", "0, F16 = 1", "1, F16 = 0")]),
        ("template", [SWAP_IN_PYTHON]),
    ],
)
def test_a_repro_fails_until_either_side_is_mended(checked, case, mends):
    repro = checked.gravest(case).repro
    assert checked.exit_status(repro) != 0
    assert [checked.exit_status(repro, mend) for mend in mends] == [0] * len(mends)


def test_a_module_pairs_on_members_and_never_by_name_alone(checked):
    assert checked.faults("bindings:DType") == ["fail sync.values Float Half"]
    assert checked.gravest("bindings:Layout").status == "skip"
    assert re.search("any of old::Mode .*, now::Mode", checked.gravest("bindings:Mode").message)
    assert checked.faults("bindings:now.Mode") == []
    assert checked.gravest("strangers:Colour").status == "error"


def test_the_cuda_bindings_profile():
    wanted = {"cuda-bindings": "13.1.1", "nvidia-cuda-runtime": "13.1.80"}
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    if not wanted.items() <= installed.items():
        pytest.skip(f"needs {wanted}")
    results = dtypegate.check(profile="cuda-bindings", suites=["sync"], jobs=1)
    matched = [each for each in results if (each.check, each.status) == ("sync.values", "pass")]
    others = [(r.status, r.members) for r in results if r.status not in ("pass", "skip")]
    assert len(matched) == 205
    assert others == [("waived", ("CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_64",))]


def test_every_fault_has_an_id(checked, malformed_causes):
    assert not malformed_causes(checked.results)


def test_a_released_waiver_covers_its_fault_alone(checked, mismatched_waivers):
    assert not mismatched_waivers("headers", checked.results)
