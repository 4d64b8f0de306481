"""Tables against what the compiler computes, and switches against the members."""

from pathlib import Path

import pytest

import dtypegate
from dtypegate.authoring import UsageError

pytestmark = pytest.mark.usefixtures("compiler")

REPORTS = Path(__file__).parents[4] / "shared" / "cases" / "reports"
FILES = {
    "blocks.h": """
        #pragma once
        #include <cstdint>
        enum class Kind { F32, Q4_K, Q8, COUNT };
        struct block_q4_K { uint16_t d; uint8_t q[16]; };
        struct block_q8 { uint16_t d, sum; int8_t q[32]; };
        constexpr float step(Kind k) { return k == Kind::Q8 ? 0.1f : -2.5f; }
        constexpr Kind kWide = Kind::Q8;
    """,
    "kernel.cuh": """
        enum class Kind { F32, Q4_K, Q8 };
        __global__ void kernel(absent::Pointer p);
        __host__ __device__ constexpr int bits(Kind k) { return k == Kind::Q4_K ? 4 : 8; }
    """,
    "open.h": """
        #include "absent.h"
        enum class Kind { F32, Q4_K, Q8 };
        struct block_q4_k { char q[18]; };
        struct block_q8 {
        #ifdef WITH_SUM
          short sum;
        #endif
          char q[34];
        };
    """,
    "dispatch.cpp": """
        #include "blocks.h"
        #define CASE(K) case Kind::K: return 1;
        #define DISPATCH(k, ...) switch (k) { CASE(F32) CASE(Q4_K) default: __VA_ARGS__; }
        #define BY_IF(k) if (k == Kind::F32) {} else if (Kind::Q4_K == k) {} else abort();
        enum class Other { F32, Q4_K };
        int all(Other o) { switch (o) { case Other::F32: return 0; } }
        int all(Kind k) noexcept { switch (k) { CASE(F32) CASE(Q4_K) case kWide: return 2; } }
        int nested(Kind a, Kind b) {
          switch (a) { case Kind::F32: switch (b) { CASE(Q8) } CASE(Q4_K) }  // case Kind::Q8:
        }
    """,
    "partial.cpp": """
        #include "blocks.h"
        #include "absent.h"
        int listed(Kind k) { switch (k) { case Kind::F32: return 4; FOR_EACH_BLOCK(CASE) } }
    """,
    "sizes.py": """
        from enum import IntEnum
        Kind = IntEnum("Kind", "F32 Q4_K Q8", start=0)
        RIGHT = {Kind.F32: 4, Kind.Q4_K: 2 + 16, Kind.Q8: 36}
        WRONG = {Kind.F32: (1, 4), Kind.Q4_K: (32, 18), Kind.Q8: (32, 40)}
        SHORT = {Kind.Q4_K: 18}
        STEP, BAD_STEP = {"Q4_K": -2.5, "Q8": 0.1}, {"Q4_K": -2.5, "Q8": 0.11}
        def bits(kind):
            return 4
    """,
}
SIZE = "=sizeof(block_{lower})"
CASES = {
    "right": ({"facts": f"sizes:RIGHT{SIZE}"}, []),
    "wrong": ({"facts": f"sizes:WRONG[1]{SIZE}"}, ["fail sync.facts Q8"]),
    "no index": ({"facts": f"sizes:WRONG{SIZE}"}, ["error sync.facts Q4_K Q8"]),
    "short": ({"facts": f"sizes:SHORT{SIZE}"}, ["fail sync.facts Q8"]),
    "no struct": ({"facts": f"sizes:RIGHT{SIZE}", "unmapped": []}, ["error sync.facts F32"]),
    "real": ({"facts": "sizes:STEP=step(Kind::{name})"}, []),
    "wrong real": ({"facts": "sizes:BAD_STEP=step(Kind::{name})"}, ["fail sync.facts Q8"]),
    "text": ({"facts": 'sizes:RIGHT="{name}"'}, ["error sync.facts Q4_K Q8"]),
    "function": (
        {"facts": "sizes:bits=bits(Kind::{name})", "header": "kernel.cuh"},
        ["fail sync.facts Q8"],
    ),
    "open": ({"facts": f"sizes:RIGHT{SIZE}", "header": "open.h"}, ["error sync.facts Q8"]),
    "read": (
        {"target": "sizes.py:Kind", "facts": f"sizes.py:WRONG[1]{SIZE}"},
        ["fail sync.facts Q8"],
    ),
    "switch": ({"maps": "dispatch.cpp:all"}, []),
    "macro": ({"maps": "dispatch.cpp:DISPATCH"}, ["fail sync.map_complete Q8"]),
    "no header": (
        {"maps": "dispatch.cpp:DISPATCH", "header": [], "enum": None},
        ["fail sync.map_complete Q8"],
    ),
    "excused": ({"maps": "dispatch.cpp:DISPATCH", "unmapped": "Q8"}, []),
    "ifs": ({"maps": "dispatch.cpp:BY_IF"}, ["fail sync.map_complete Q8"]),
    "nested": ({"maps": "dispatch.cpp:nested"}, ["fail sync.map_complete Q8"]),
    "missing macro": ({"maps": "partial.cpp:listed"}, ["error sync.map_complete Q4_K Q8"]),
    "no switch": ({"maps": "blocks.h:absent"}, ["error sync.map_complete"]),
}


@pytest.fixture(scope="module")
def checked(library):
    for name, text in FILES.items():
        library.write(name, text)
    common = {"target": "sizes:Kind", "header": "blocks.h", "enum": "::Kind", "unmapped": "F32"}
    subjects = {name: common | keys for name, (keys, _) in CASES.items()}
    return library.check({n: {k: v for k, v in s.items() if v} for n, s in subjects.items()})


@pytest.mark.parametrize("case", CASES)
def test_verdict(checked, case):
    assert checked.faults(case) == CASES[case][1]


@pytest.mark.parametrize(
    ("case", "mend"),
    [
        ("wrong", ("sizes.py", "40", "36")),
        ("wrong", ("blocks.h", "uint16_t d, sum", "uint32_t d, sum")),
        ("wrong real", ("sizes.py", "0.11", "0.1")),
        ("read", ("sizes.py", "40", "36")),
        ("macro", ("dispatch.cpp", "default:", "CASE(Q8) default:")),
    ],
)
def test_a_repro_fails_until_the_mend(checked, case, mend):
    repro = checked.gravest(case).repro
    assert (checked.exit_status(repro), checked.exit_status(repro, mend)) == (1, 0)


def test_every_fault_has_an_id(checked, malformed_causes):
    assert not malformed_causes(checked.results)


@pytest.mark.parametrize(
    ("fact", "message"),
    [("sizes:RIGHT", "is not a fact"), ("sizes:RIGHT={nmae}", "Did you mean 'name'")],
)
def test_a_malformed_fact_is_refused(fact, message):
    with pytest.raises(UsageError, match=message):
        dtypegate.check("sizes:Kind", header="blocks.h", facts=[fact])


@pytest.mark.skipif(not REPORTS.is_dir(), reason="the cases are not here")
@pytest.mark.parametrize("table", ["faulty", "sound"])
@pytest.mark.parametrize(
    ("case", "check"),
    [
        ("size_map_lacks_fp8", "sync.map_complete"),
        ("size_function_raises", "sync.map_complete"),
        ("size_table_against_struct", "sync.facts"),
    ],
)
def test_reported_cases(case, check, table):
    options = {"config": REPORTS / case / f"{table}.toml", "suites": ["sync"], "jobs": 1}
    if check == "sync.facts":
        fact = f"subject:{table}=sizeof({{title}})"
        options |= {"header": REPORTS / case / "blocks.h", "facts": [fact]}
    results = dtypegate.check(*["subject:Kind"] * (check == "sync.facts"), **options)
    faults = [(each.status, each.check) for each in results if each.status not in ("pass", "skip")]
    assert faults == [("fail", check)] * (table == "faulty")
