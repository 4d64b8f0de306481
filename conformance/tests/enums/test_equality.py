import pytest

from dtypegate_suites.suites import equality

TRIPS = {
    "equality.comparable": "Incomparable",
    "equality.reflexive": "NeverEqual",
    "equality.symmetric": "EqualsWider",
    "equality.transitive": "EqualsNeighbours",
    "equality.negation": "AlwaysDifferent",
    "equality.distinct": "EqualByWidth",
    "equality.hashable": "Unhashable",
    "equality.hash": "HashedByName",
    "equality.mirror": "ForgetsZero",
    "equality.containers": "EqualByWidth",
    "equality.container_sequences": "HashedByName",
    "equality.foreign": "NeedsValue",
    "equality.tensors": "ChokesOnTensors",
    "equality.generated": "ChokesOnComplex",
    "equality.integer": "CountsFromOne",
}
CONFIG = """
[tool.dtypegate]
subject = [
    { target = "unequal" },
    { target = "unequal:HashedByName", mirror = "unequal:Native" },
    { target = "unequal:ForgetsZero", mirror = "unequal:Native" },
    { target = "unequal:ConvertsToWidth", mirror = "unequal:Native", name = "mirrored" },
    { target = "sound" },
    { target = "sound:MODE_*" },
    { target = "sound:Plain", mirror = "sound:Plain" },
]
"""


@pytest.fixture(scope="module")
def checked(run, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "gate.toml"
    config.write_text(CONFIG)
    return run(config=config, suites=["equality"])


def test_every_check_has_a_subject_that_trips_it():
    assert set(TRIPS) == {check.id for check in equality.SUITE.checks if check.kind == "enum"}


@pytest.mark.parametrize(("check", "name"), TRIPS.items())
def test_a_broken_law_fails_with_a_repro_that_a_fix_turns_green(
    checked, exit_status, mended, check, name
):
    first, *_ = checked.of(f"unequal:{name}", check, "fail")
    assert first.members
    assert exit_status(first.repro) != 0
    assert exit_status(first.repro, path=mended) == 0


@pytest.mark.parametrize(
    "name",
    ["Plain", "Named", "Optional", "Usage", "Converted", "Masks", "Single", "Format", "MODE_*"],
)
def test_a_sound_enum_neither_fails_nor_warns(checked, name):
    assert {result.status for result in checked.of(f"sound:{name}")} <= {"pass", "skip"}


def test_a_fault_is_not_blamed_on_the_other_laws(checked):
    assert checked.failing("unequal:Unhashable") == {"equality.hashable"}
    assert checked.failing("unequal:ChokesOnComplex") == {"equality.generated"}


def test_a_hash_that_changes_fails(checked):
    assert "equality.hashable" in checked.failing("unequal:RestlessHash")


def test_another_hash_fails_beside_an_integer_and_warns_beside_a_string(checked):
    assert checked.of("unequal:HashedByName", "equality.foreign", "fail")
    assert checked.of("unequal:EqualsItsName", "equality.foreign", "warn")
    assert not checked.failing("unequal:EqualsItsName")


def test_equality_with_any_string_fails(checked, exit_status):
    (result,) = checked.of("unequal:EqualsAnyText", "equality.foreign", "fail")
    assert result.cause.startswith("equals-unrelated")
    assert exit_status(result.repro) != 0


def test_a_flag_that_equals_its_combinations_fails(checked, exit_status):
    assert checked.failing("unequal:EqualsOverlapping") == {"equality.distinct"}
    (result,) = checked.of("unequal:EqualsOverlapping", "equality.distinct")
    assert "(EqualsOverlapping.A | EqualsOverlapping.B) == EqualsOverlapping.A" in result.message
    assert exit_status(result.repro) != 0


@pytest.mark.parametrize(
    ("subject", "status"),
    [
        ("unequal:IndexesByWidth", "fail"),
        ("unequal:ConvertsToWidth", "warn"),
        ("mirrored", "fail"),
        ("sound:Converted", "pass"),
        ("sound:Named", "skip"),
    ],
)
def test_converting_to_another_number_fails_where_native_code_gets_it(checked, subject, status):
    assert [result.status for result in checked.of(subject, "equality.integer")] == [status]


def test_hypothesis_shrinks_the_operand(checked):
    (result,) = checked.of("unequal:ChokesOnComplex", "equality.generated")
    assert "ChokesOnComplex.A == complex('0j')" in result.message


def test_a_segmentation_fault_is_a_failure_with_a_repro(checked, exit_status):
    (result,) = checked.of("unequal:DereferencesNone", "equality.foreign")
    assert result.status == "fail"
    assert "None" in result.message
    assert "segmentation fault" in result.message
    assert exit_status(result.repro) < 0


def test_a_huge_enum_is_sampled_says_so_and_still_shows_a_fault(run, tmp_path):
    (tmp_path / "huge.py").write_text(
        "import enum\n"
        "class Base(enum.Enum):\n"
        "    def __eq__(self, other):\n"
        "        return isinstance(other, Base) and self.value % 1024 == other.value % 1024\n"
        "    __hash__ = enum.Enum.__hash__\n"
        "Truncating = Base('Truncating', {f'M{i}': i for i in range(1026)})\n"
    )
    checked = run("huge:Truncating", path=tmp_path, suites=["equality"])
    assert "sampled" in checked.of("huge:Truncating", "equality.symmetric", "pass")[0].message
    (result,) = checked.of("huge:Truncating", "equality.distinct", "fail")
    assert set(result.members) == {"M0", "M1", "M1024", "M1025"}


def test_generated_operands_meet_every_member(checked):
    (result,) = checked.of("unequal:OneOfMany", "equality.generated", "fail")
    assert result.members == ("M211",)


def test_twins_pair_across_a_prefix(run, tmp_path):
    (tmp_path / "twins.py").write_text(
        "import enum\n"
        "Native = enum.IntEnum('Native', 'kA kB')\n"
        "class Kind(enum.Enum):\n"
        "    A, B = 1, 2\n"
        "    __eq__ = lambda self, other: other is self or self.name == 'A'\n"
    )
    options = {"mirror": "twins:Native", "strip_prefix": "k"}
    checked = run("twins:Kind", path=tmp_path, suites=["equality"], **options)
    assert checked.of("twins:Kind", "equality.mirror", "fail")[0].members == ("B",)


def test_every_fault_has_an_id(checked, malformed_causes):
    assert not malformed_causes(checked.results)


def test_a_released_waiver_covers_its_fault_alone(checked, mismatched_waivers):
    assert not mismatched_waivers("equality", checked.results)
