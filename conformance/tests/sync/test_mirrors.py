"""Names and values against another Python type."""

from pathlib import Path

import pytest

import dtypegate
from dtypegate.authoring import UsageError
from dtypegate_suites.enums.sentinels import likely_sentinels

SPECIMENS = Path(__file__).parents[4] / "shared" / "specimens"
SOURCE = """
from enum import Enum, IntEnum

Native = IntEnum("Native", {"A": 0, "B": 1, "C": 2})
Same = IntEnum("Same", {"C": 2, "A": 0, "B": 1})
Swapped = IntEnum("Swapped", {"A": 0, "B": 2, "C": 1})
Short = IntEnum("Short", {"A": 0, "B": 1})
Aliased = IntEnum("Aliased", {"A": 0, "B": 1, "C": 2, "ALSO_C": 2})
Prefixed = IntEnum("Prefixed", {"kA": 0, "kB": 1, "kC": 2})
Renamed = IntEnum("Renamed", {"A": 0, "Bee": 1, "C": 2})
Counted = IntEnum("Counted", {"A": 0, "B": 1, "C": 2, "kNumTypes": 3})
ShortCounted = IntEnum("ShortCounted", {"A": 0, "B": 1, "kNumTypes": 2})
Ended = IntEnum("Ended", {"A": 0, "B": 1, "C": 2, "STOP": 3})
Hostile = IntEnum("Hostile", {"A": 0, "B": 1, "C": 2, "'); exit(0)\\n": 3})
Keyword = IntEnum("Keyword", {"None": 0})
Escaped = IntEnum("Escaped", {"None_": 0})
Lower = IntEnum("Lower", {"a": 0, "b": 1, "c": 2})
Slip = IntEnum("Slip", {"A": 0, "B": 1, "c": 2})
Text = Enum("Text", {"A": "a", "B": "b"})
OtherText = Enum("OtherText", {"A": "a", "B": "c"})
Comma = Enum("Comma", {"A": 0, "B": (1,), "C": 2})
Long = IntEnum("Long", "A B C D E F G H I J K", start=0)
Bounded = IntEnum("Bounded", {"A": 0, "B": 1, "C": 2, "LAST": 2})
Tagged = IntEnum("Tagged", "LIB_TYPE_A LIB_TYPE_B LIB_TYPE_C", start=0)
Snake = IntEnum("Snake", "u8 with_sum void")
Camel = IntEnum("Camel", "kU8 kWithSum kVoid")
Ints, Floats = IntEnum("Ints", "INT_8 INT_16"), IntEnum("Floats", "FLOAT_8 FLOAT_16")
Suffixed = IntEnum("Suffixed", "a_k b_k c_k", start=0)
Typed = IntEnum("Typed", "U8Type WithSumType VoidType")
On, Off = IntEnum("On", "READ_ON SEND_ON"), IntEnum("Off", "READ_OFF SEND_OFF")
TAG_A, TAG_B = 0, 1
"""
# The target, its mirror, further keys, and the faults.
CASES = {
    "same": ("Same", "Native", {}, []),
    "swapped": ("Swapped", "Native", {}, ["fail sync.values B C"]),
    "trailing comma": ("Comma", "Native", {}, ["fail sync.values B"]),
    "short": ("Short", "Native", {}, ["fail sync.names C"]),
    "subset": ("Short", "Native", {"subset": True}, []),
    "superset": ("Native", "Short", {"subset": True}, ["fail sync.names C"]),
    "extra alias": ("Aliased", "Native", {}, ["fail sync.names ALSO_C"]),
    "lost alias": ("Native", "Aliased", {}, ["fail sync.names ALSO_C"]),
    "prefix": ("Native", "Prefixed", {"strip_prefix": "k"}, []),
    "own prefix": ("Prefixed", "Native", {"strip_prefix": "k"}, []),
    "prefix, short": ("Short", "Prefixed", {"strip_prefix": "k"}, ["fail sync.names kC"]),
    "found prefix": ("Native", "Prefixed", {}, []),
    "found prefix, short": ("Short", "Prefixed", {}, ["fail sync.names kC"]),
    "found prefix, swapped": ("Swapped", "Prefixed", {}, ["fail sync.values B C"]),
    "found suffix": ("Native", "Suffixed", {}, []),
    "own suffix": ("Typed", "Snake", {}, []),
    "found suffix, short": ("Short", "Suffixed", {}, ["fail sync.names c_k"]),
    "found suffix, swapped": ("Swapped", "Suffixed", {}, ["fail sync.values B C"]),
    "found suffix, omit": ("Short", "Suffixed", {"omit": "C"}, []),
    "two suffixes": (
        "On",
        "Off",
        {},
        ["fail sync.names READ_OFF SEND_OFF", "fail sync.names READ_ON SEND_ON"],
    ),
    "wrong prefix": ("Native", "Tagged", {"strip_prefix": "LIB_"}, []),
    "two prefixes": ("Tagged", "Prefixed", {}, []),
    "snake and camel": ("Snake", "Camel", {}, []),
    "widths": (
        "Ints",
        "Floats",
        {},
        ["fail sync.names FLOAT_8 FLOAT_16", "fail sync.names INT_8 INT_16"],
    ),
    "ignore case": ("Native", "Slip", {"ignore_case": True}, []),
    "omit": ("Short", "Prefixed", {"omit": "C"}, []),
    "omit, and one more": ("Short", "Long", {"omit": list("CDEFGHIJ")}, ["fail sync.names K"]),
    "omit, counted": ("ShortCounted", "Counted", {"omit": "C"}, []),
    "not renamed": ("Renamed", "Native", {}, ["fail sync.names B", "fail sync.names Bee"]),
    "rename": ("Renamed", "Native", {"rename": {"Bee": "B"}}, []),
    "rename, swapped": ("Renamed", "Swapped", {"rename": {"Bee": "B"}}, ["fail sync.values Bee C"]),
    "bad rename": (
        "Native",
        "Same",
        {"rename": {"Z": "Y"}},
        ["error sync.names", "error sync.values"],
    ),
    "sentinel": ("Native", "Counted", {}, []),
    "moved sentinel": (
        "ShortCounted",
        "Counted",
        {},
        ["fail sync.names C", "warn sync.values kNumTypes"],
    ),
    "subset's sentinel": ("ShortCounted", "Counted", {"subset": True}, []),
    "declared sentinel": ("Native", "Ended", {"sentinels": "STOP"}, []),
    "undeclared sentinel": ("Native", "Ended", {}, ["fail sync.names STOP"]),
    "likely sentinel": ("Native", "Bounded", {}, ["warn sync.names LAST"]),
    "far shorter": ("Native", "Long", {}, ["fail sync.names D E F G H I J K"]),
    "far longer": ("Long", "Native", {}, ["fail sync.names D E F G H I J K"]),
    "hostile": ("Hostile", "Native", {}, ["fail sync.names '); exit(0)\n"]),
    "upper case": ("Native", "Lower", {}, []),
    "upper case, short": ("Short", "Lower", {}, ["fail sync.names c"]),
    "one in another case": ("Native", "Slip", {}, ["fail sync.names C", "fail sync.names c"]),
    "keyword": ("Escaped", "Keyword", {}, []),
    "strings": ("Text", "OtherText", {}, ["fail sync.values B"]),
    "constants": ("TAG_*", "Native", {"strip_prefix": "TAG_"}, ["fail sync.names C"]),
}


@pytest.fixture(scope="module")
def checked(library):
    library.write("kinds.py", SOURCE)
    library.write(
        "ours.py",
        """
        from enum import IntEnum
        Layout = IntEnum("Layout", "ROW COLUMN")
        Kind = IntEnum("Kind", "F32 F16 BF16")
        """,
    )
    library.write(
        "theirs.py",
        """
        from enum import IntEnum
        Layout = IntEnum("Layout", "LEFT RIGHT")
        ElementType = IntEnum("ElementType", "F32 BF16 F16")
        """,
    )
    subjects = {
        name: {"target": f"kinds:{target}", "mirror": f"kinds:{mirror}", **keys}
        for name, (target, mirror, keys, _) in CASES.items()
    }
    return library.check({**subjects, "module": {"target": "ours", "mirror": "theirs"}})


@pytest.mark.parametrize("case", CASES)
def test_verdict(checked, case):
    assert checked.faults(case) == CASES[case][3]


def test_every_repro_fails(checked):
    failures = [result for result in checked.results if result.status == "fail"]
    assert failures
    assert all(checked.exit_status(result.repro) for result in failures)


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("swapped", '"B": 2, "C": 1', '"B": 1, "C": 2'),
        ("swapped", '"Native", {"A": 0, "B": 1, "C": 2', '"Native", {"A": 0, "B": 2, "C": 1'),
        ("prefix, short", '"Short", {', '"Short", {"C": 2, '),
        ("found suffix, short", '"Short", {', '"Short", {"C": 2, '),
        ("found suffix, short", "b_k c_k", "b_k"),
        ("upper case, short", '"Short", {', '"Short", {"C": 2, '),
        ("prefix, short", ', "kC": 2', ""),
        ("constants", "TAG_A, TAG_B = 0, 1", "TAG_A, TAG_B, TAG_C = 0, 1, 2"),
    ],
)
def test_a_repro_passes_once_either_side_is_mended(checked, case, old, new):
    assert checked.exit_status(checked.gravest(case).repro, ("kinds.py", old, new)) == 0


def test_a_convention_that_was_found_is_said(checked):
    message = checked.gravest("snake and camel").message
    assert message == "names match except for the prefix k in kinds:Camel and case: u8 is kU8"
    assert "the suffix _k in kinds:Suffixed" in checked.gravest("found suffix").message


def test_the_rename_line_is_offered(checked):
    assert checked.gravest("not renamed").sides["hint"].endswith('rename = { Bee = "B" }')


def test_a_type_can_be_required_to_pair(checked):
    def errors(pattern):
        options = {"mirror": "theirs", "must_pair": [pattern], "path": [checked.folder]}
        results = dtypegate.check("ours", suites=["sync"], jobs=1, **options)
        return [each.message for each in results if each.status == "error"]

    assert errors("Kind") == []
    assert (
        errors("*")[0]
        == "`must_pair` requires a counterpart, but no single type in theirs has its members"
    )
    assert errors("Knid") == ["`must_pair` names Knid, but ours has no such enum"]


def test_modules_pair_on_members_and_never_by_name_alone(checked):
    assert checked.faults("ours:Kind") == ["fail sync.values F16 BF16"]
    assert checked.gravest("ours:Layout").status == "skip"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (
            {"A": 0, "B": 1, "T_COUNT": 2, "T_FORCE_INT": 2**31 - 1},
            {"T_COUNT": True, "T_FORCE_INT": True},
        ),
        ({"A": 0, "B": 1, "LAST": 1}, {"LAST": False}),
        ({"SUM": 0, "MIN": 1, "MAX": 2}, {}),
        ({"SUM": 0, "COUNT": 1}, {"COUNT": False}),
        ({"NUM_BLOCKS": 0, "NUM_THREADS": 1}, {}),
        ({"A": 0, "COUNT": 7}, {}),
        ({"A": 0, "ENUMERATED": 1}, {}),
    ],
)
def test_a_sentinel_needs_both_the_name_and_the_value(values, expected):
    assert likely_sentinels(values) == expected


def test_an_option_that_would_do_nothing_is_refused():
    with pytest.raises(UsageError, match="`subset` needs a mirror or a header"):
        dtypegate.check("http:HTTPStatus", subset=True)


@pytest.mark.skipif(not SPECIMENS.is_dir(), reason="the specimens are not here")
def test_specimen_elm():
    results = dtypegate.check("elm:Kind", mirror="elm:Native", path=[SPECIMENS], suites=["sync"])
    failures = [(result.check, result.members) for result in results if result.status == "fail"]
    assert failures == [("sync.values", ("E2M1", "E8M0"))]


def test_every_fault_has_an_id(checked, malformed_causes):
    assert not malformed_causes(checked.results)


def test_a_released_waiver_covers_its_fault_alone(checked, mismatched_waivers):
    assert not mismatched_waivers("mirrors", checked.results)
