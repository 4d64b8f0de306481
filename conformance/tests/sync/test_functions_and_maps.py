"""Declared native functions and maps."""

import pytest

import dtypegate

SOURCE = """
import ctypes
from enum import IntEnum

Kind = IntEnum("Kind", {"F32": 0, "F16": 1, "F8": 2, "HALF": 1})
Native = IntEnum("Native", {"F32": 0, "F16": 1, "F8": 2, "HALF": 1})

def sound(tag):
    if not isinstance(tag, Kind):
        raise TypeError(tag)
    return Native(tag)

def saturates(tag):
    return Kind(min(sound(tag), 1))

def short_table(tag):
    return [Kind.F32, Kind.F16][sound(tag)]

def forgets_the_mirror(tag):
    return Kind.F32 if isinstance(tag, Native) else sound(tag)

def takes_bool(tag):
    return Kind(tag)

def crashes_on_none(tag):
    return ctypes.string_at(0) if tag is None else takes_bool(tag)

THERE = {Kind.F32: "f4", Kind.F16: "f2", Kind.F8: "f1"}
BACK = {"f4": Kind.F32, "f2": Kind.F16, "f1": Kind.F8}
BACK_WITH_SYNONYM = {**BACK, "half": Kind.F16}
BITS = {Kind.F32: [32], Kind.F16: [16], Kind.F8: [8]}
SHORT = {Kind.F32: "f4", Kind.F16: "f2"}
SHORT_BACK = {"f4": Kind.F32, "f2": Kind.F16}
MERGING = {Kind.F32: "f4", Kind.F16: "f2", Kind.F8: "f2"}
CROSSED = {"f4": Kind.F32, "f2": Kind.F8, "f1": Kind.F16}
BY_NAME, BY_VALUE, SHORT_LIST, NUMBER = {"F32": 4, "F16": 2, "F8": 1}, [4, 2, 1], [4, 2], 3
name_of, from_name, crossed = THERE.__getitem__, BACK.__getitem__, CROSSED.get
falls_through = SHORT.get

def crashes_on_f8(tag):
    return ctypes.string_at(0) if tag is Kind.F8 else 4
"""
CASES = {
    "sound": ({"roundtrip": ["sound"]}, []),
    "saturates": ({"roundtrip": ["saturates"]}, ["fail sync.roundtrip F8"]),
    "raises": ({"roundtrip": ["short_table"]}, ["fail sync.roundtrip F8"]),
    "mirror": ({"roundtrip": ["forgets_the_mirror"]}, ["fail sync.roundtrip F16 F8"]),
    "bool": ({"roundtrip": ["takes_bool"]}, ["fail sync.refusal"]),
    "crash": ({"roundtrip": ["crashes_on_none"]}, ["fail sync.refusal"] * 2),
    "no function": ({"roundtrip": ["THERE"]}, ["error sync.refusal", "error sync.roundtrip"]),
    "maps": ({"maps": ["THERE", "BACK_WITH_SYNONYM", "BITS"]}, []),
    "short": ({"maps": ["SHORT"]}, ["fail sync.map_complete F8"]),
    "short back": ({"maps": ["SHORT_BACK"]}, ["fail sync.map_complete F8"]),
    "excused": ({"maps": ["SHORT", "SHORT_BACK"], "unmapped": "F8"}, []),
    "misspelt": ({"maps": ["THERE"], "unmapped": "F9"}, ["error sync.map_complete"]),
    "merging": (
        {"maps": ["MERGING"], "one_to_one": ["MERGING"]},
        ["fail sync.map_invertible F16 F8"],
    ),
    "sizes": ({"maps": ["MERGING"]}, []),
    "merging back": (
        {"maps": ["BACK_WITH_SYNONYM"], "one_to_one": ["BACK_WITH_SYNONYM"]},
        ["fail sync.map_invertible F16"],
    ),
    "crossed": ({"maps": ["THERE", "CROSSED"]}, ["fail sync.map_invertible F16 F8"]),
    "merging, with a map back": (
        {"maps": ["MERGING", "BACK"]},
        ["fail sync.map_invertible F16 F8", "fail sync.map_invertible F8"],
    ),
    "functions": ({"maps": ["sound", "name_of", "from_name"]}, []),
    "by name and by value": ({"maps": ["BY_NAME", "BY_VALUE"]}, []),
    "short list": ({"maps": ["SHORT_LIST"]}, ["fail sync.map_complete F8"]),
    "function raises": ({"maps": ["short_table"]}, ["fail sync.map_complete F8"]),
    "function falls through": ({"maps": ["falls_through"]}, ["fail sync.map_complete F8"]),
    "function crashes": ({"maps": ["crashes_on_f8"]}, ["fail sync.map_complete F8"]),
    "crossed function": ({"maps": ["name_of", "crossed"]}, ["fail sync.map_invertible F16 F8"]),
    "no map": ({"maps": ["NUMBER"]}, ["error sync.map_complete", "error sync.map_invertible"]),
}


@pytest.fixture(scope="module")
def checked(library):
    library.write("binding.py", SOURCE)

    def subject(keys):
        lists = {k: [f"binding:{name}" for name in v] for k, v in keys.items() if k != "unmapped"}
        return {"target": "binding:Kind", "mirror": "binding:Native", **keys, **lists}

    return library.check({name: subject(keys) for name, (keys, _) in CASES.items()})


@pytest.mark.parametrize("case", CASES)
def test_verdict(checked, case):
    assert checked.faults(case) == CASES[case][1]


def test_a_crash_is_named(checked):
    assert "crashes_on_none(None) crashes the process" in checked.gravest("crash").message


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("saturates", "min(sound(tag), 1)", "sound(tag)"),
        ("raises", "Kind.F16][", "Kind.F16, Kind.F8]["),
        ("mirror", "return Kind.F32 if", "return Kind(tag) if"),
        ("bool", "return Kind(tag)", "return sound(tag)"),
        ("crash", "ctypes.string_at(0)", "sound(tag)"),
        ("short", 'Kind.F16: "f2"}', 'Kind.F16: "f2", Kind.F8: "f1"}'),
        ("short back", '"f2": Kind.F16}', '"f2": Kind.F16, "f1": Kind.F8}'),
        ("merging", 'Kind.F8: "f2"', 'Kind.F8: "f1"'),
        ("merging back", ', "half": Kind.F16', ""),
        ("function raises", "Kind.F16][", "Kind.F16, Kind.F8]["),
        ("function falls through", "SHORT.get", "THERE.get"),
        ("crossed function", "CROSSED.get", "BACK.get"),
        ("crossed", "CROSSED =", "CROSSED = BACK or"),
    ],
)
def test_a_repro_fails_until_the_mend(checked, case, old, new):
    repro = checked.gravest(case).repro
    assert checked.exit_status(repro) != 0
    assert checked.exit_status(repro, ("binding.py", old, new)) == 0


def test_every_fault_has_an_id(checked, malformed_causes):
    assert not malformed_causes(checked.results)


def test_a_released_waiver_covers_its_fault_alone(checked, mismatched_waivers):
    assert not mismatched_waivers("functions_and_maps", checked.results)


def test_a_waiver_of_a_table_of_sizes_keeps_its_gate_green(checked):
    checked.write(
        "waived.toml",
        """
        [[tool.dtypegate.subject]]
        target = "binding:Kind"
        maps = ["binding:MERGING"]

        [[tool.dtypegate.waiver]]
        check = "sync.map_invertible"
        subject = "binding:Kind"
        reason = "Sizes repeat."
        """,
    )
    results = dtypegate.check(config=checked.folder / "waived.toml", suites=["sync"], jobs=1)
    assert {result.status for result in results} == {"pass", "skip"}
