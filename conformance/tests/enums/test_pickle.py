import venv

import pytest

from dtypegate_suites.suites import pickle

TRIPS = [
    ("pickle.roundtrip", "Misnamed"),
    ("pickle.roundtrip", "ComesBackFirst"),
    ("pickle.roundtrip", "AbortsWhenOld"),
    ("pickle.roundtrip", "ByIdentity"),
    ("pickle.copy", "CopiesToInt"),
    ("pickle.copy", "Cloned"),
    ("pickle.roundtrip", "LosesName"),
    ("pickle.side_effects", "RenamesAlias"),
    ("pickle.fresh_process", "SetOrdered"),
    ("pickle.fresh_process", "CachesItsHash"),
    ("pickle.weights_only", "ComesBackFirst"),
]


@pytest.fixture(scope="module")
def checked(run):
    return run("unpicklable", "sound", suites=["pickle"])


def test_every_check_has_a_subject_that_trips_it():
    checks = [check for check in pickle.SUITE.checks if check.kind == "enum" and check.run]
    assert set(dict(TRIPS)) == {check.id for check in checks}


@pytest.mark.parametrize(("check", "name"), TRIPS)
def test_a_fault_fails_with_a_repro_that_a_fix_turns_green(
    checked, exit_status, mended, check, name
):
    first, *_ = checked.of(f"unpicklable:{name}", check, "fail")
    assert exit_status(first.repro) != 0
    assert exit_status(first.repro, path=mended) == 0


@pytest.mark.parametrize("name", ["Plain", "Named", "Optional", "Usage", "Single", "Format"])
def test_a_sound_enum_passes_every_check(checked, name):
    assert {result.status for result in checked.of(f"sound:{name}")} == {"pass"}


def test_only_another_process_shows_numbers_that_follow_the_hash_seed(checked):
    assert checked.failing("unpicklable:SetOrdered") == {"pickle.fresh_process"}


def test_an_abort_at_the_old_protocols_fails_but_a_clean_refusal_warns(checked):
    (abort,) = checked.of("unpicklable:AbortsWhenOld", "pickle.roundtrip")
    (refusal,) = checked.of("unpicklable:RefusesWhenOld", "pickle.roundtrip")
    assert (abort.status, refusal.status) == ("fail", "warn")
    assert "protocol 0 aborts" in abort.message


REFUSES = """
import enum

class Kind(enum.IntEnum):
    A, B = 0, 1
    def __reduce_ex__(self, protocol):
        if protocol < 2 and {old}:
            raise ValueError
        if self == 0:
            raise TypeError
        return Kind, (1,)
"""


@pytest.mark.parametrize(
    ("old", "cause", "rest"),
    [
        ("self == 0", "old-pickling-raises", {("skip", "A")}),
        ("self == 0", "pickling at protocols 0 and 1 raises ValueError", {("skip", "A")}),
        ("True", "old-pickling-raises", {("skip", "A"), ("waived", "B")}),
        ("self == 0", "crash:old-pickling", {("skip", "A"), ("fail", "stale")}),
        ("False", "old-pickling-raises", {("fail", "stale")}),
    ],
)
def test_old_protocols_add_no_fault_to_a_member_that_never_pickles_and_their_waiver_holds(
    run, tmp_path, old, cause, rest
):
    (tmp_path / "refuses.py").write_text(REFUSES.format(old=old))
    (config := tmp_path / "gate.toml").write_text(
        '[[tool.dtypegate.waiver]]\ncheck = "pickle.roundtrip"\nsubject = "refuses:Kind"\n'
        f'reason = "Known."\ncause = "{cause}"\n'
    )
    venv.create(tmp_path / "bare", symlinks=True)
    python = str(tmp_path / "bare/bin/python")
    checked = run("refuses:Kind", path=tmp_path, config=config, suites=["pickle"], python=python)
    found = (r for r in checked.results if r.check in ("pickle.roundtrip", "run.stale_waiver"))
    assert {(r.status, *(r.members or ["stale"])) for r in found} == {("fail", "A"), *rest}


def test_weights_only_names_the_globals_and_refuses_getattr(checked, exit_status):
    assert "sound.Plain" in checked.of("sound:Plain", "pickle.weights_only", "pass")[0].message
    assert checked.failing("unpicklable:Outer.Nested") == {"pickle.weights_only"}
    (result,) = checked.of("unpicklable:Outer.Nested", "pickle.weights_only")
    assert "getattr" in result.message
    assert exit_status(result.repro) != 0


def test_one_result_holds_all_the_members_that_share_a_fault(checked):
    (result,) = checked.of("unpicklable:Misnamed", "pickle.roundtrip")
    assert result.members == ("A", "B")


def test_a_library_cannot_hide_getattr_by_allowing_it(run, exit_status, tmp_path):
    (tmp_path / "lenient.py").write_text(
        "import enum, torch\n"
        "torch.serialization.add_safe_globals([getattr])\n"
        "class Outer:\n"
        "    Kind = enum.IntEnum('Kind', [f'M{i}' for i in range(3)], qualname='Outer.Kind')\n"
    )
    checked = run("lenient", path=tmp_path, suites=["pickle"], jobs=1)
    (result,) = checked.of("lenient:Outer.Kind", "pickle.weights_only", "fail")
    assert exit_status(result.repro) != 0


def test_the_repro_of_a_crash_runs_where_members_is_no_mapping(run, exit_status, tmp_path):
    source = (
        "import os\n"
        "class Kind:\n"
        "    __members__ = ('A', 'B')\n"
        "    def __eq__(self, other): return CRASH or self is other\n"
        "    def __hash__(self): return 0\n"
        "    def __reduce__(self): return CRASH or (Kind, ())\n"
        "Kind.A, Kind.B = Kind(), Kind()\n"
    )
    (module := tmp_path / "listed.py").write_text(source.replace("CRASH", "os._exit(9)"))
    venv.create(tmp_path / "bare", symlinks=True)  # without torch, the run is quick
    python = str(tmp_path / "bare/bin/python")
    checked = run("listed:Kind", path=tmp_path, suites=["equality", "pickle"], python=python)
    checks = ("equality.reflexive", "pickle.roundtrip")
    repros = [checked.of("listed:Kind", check, "fail")[0].repro for check in checks]
    module.write_text(source.replace("CRASH", "None"))
    assert [exit_status(repro) for repro in repros] == [0, 0]


def test_every_fault_has_an_id(checked, malformed_causes):
    assert not malformed_causes(checked.results)


def test_a_released_waiver_covers_its_fault_alone(checked, mismatched_waivers):
    assert not mismatched_waivers("pickle", checked.results)
