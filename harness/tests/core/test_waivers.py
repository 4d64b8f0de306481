import pytest

import dtypegate
from dtypegate.authoring import Finding, Status
from dtypegate.config.waivers import Waiver, WaiverIndex, apply_waivers
from dtypegate_suites.suites.sync.members import values

LIBRARY = """
import enum

__version__ = "1.4"

class Kind(enum.IntEnum):
    A, B, C = 0, 1, 2
    def __reduce_ex__(self, protocol):
        return Kind, (0,)
"""


@pytest.fixture
def statuses(project):
    """Run with one waiver: the members of each verdict on `pickle.roundtrip` and on the waiver."""
    project.write("mylib.py", LIBRARY)

    def run(suite="pickle", **keys):
        keys = {"check": "pickle.roundtrip", "subject": "mylib:Kind", "reason": "Known.", **keys}
        lines = [f"{key} = {value!r}" for key, value in keys.items()]
        project.write("pyproject.toml", "\n".join(["[[tool.dtypegate.waiver]]", *lines]))
        results = dtypegate.check("mylib", suites=[suite], python=project.python)
        return {
            "stale" if each.suite == "run" and each.status == "fail" else each.status: each.members
            for each in results
            if each.check in ("pickle.roundtrip", "run.stale_waiver") and each.status != "warn"
        }

    return run


@pytest.mark.parametrize(
    "keys", [{}, {"check": "pickle"}, {"subject": "mylib"}, {"subject": "my*"}, {"versions": "<2"}]
)
def test_a_waiver_covers_its_check_and_subject(statuses, keys):
    assert statuses(**keys) == {"waived": ("B", "C")}


@pytest.mark.parametrize("keys", [{"subject": "mylib:Other"}, {"versions": ">=2"}])
def test_a_waiver_for_something_else_neither_covers_nor_is_stale(statuses, keys):
    assert statuses(**keys) == {"fail": ("B", "C")}


def test_a_member_that_is_not_listed_still_fails(statuses):
    assert statuses(members=["B"]) == {"waived": ("B",), "fail": ("C",)}


def test_a_partly_waived_fault_names_what_is_left():
    fault = Finding(Status.FAIL, "B is 1, but 5", members=("B", "C"), cause="wrong:B=1, C=2")
    waivers = WaiverIndex([Waiver(check="sync", subject="mylib", reason="Known.", members=("B",))])
    _, left = apply_waivers([fault.to_result(values, "mylib:Kind")], waivers, [])
    assert left.message.startswith("no waiver covers C ")


def test_a_waiver_with_nothing_left_to_cover_fails_the_run(statuses):
    assert "stale" in statuses(check="pickle.side_effects")
    assert "stale" in statuses(members=["A"])


def test_a_waiver_whose_check_did_not_run_is_not_stale(statuses):
    assert statuses(suite="equality") == {}
    assert "stale" not in statuses(check="pickle.weights_only")


CONFIG = """
[tool.dtypegate]
subject = [{ target = "mylib" }]
suites = ["equality", "pickle"]
waiver = [
    { check = "pickle.copy", subject = "mylib", reason = "whole module" },
    { check = "*", subject = "mylib:Kind", reason = "all suites" },
    { check = "pickle.roundtrip", subject = "mylib", members = ["B", "A"], reason = "members" },
    { check = "pickle", subject = "mylib:Good", reason = "torch is absent" },
    { check = "pickle.roundtrip", subject = "mylib:Gone", reason = "no subject" },
    { check = "equality.hash", subject = "mylib:Kind", reason = "mended" },
]
"""


@pytest.fixture
def complaints(project):
    """The results about the waivers, by each waiver's reason."""
    library = LIBRARY + "    def __copy__(self): return 0\nGood = enum.Enum('Good', 'A B')\n"
    project.write("mylib.py", library)
    project.write("pyproject.toml", CONFIG)

    def run(*targets, **options):
        results = dtypegate.check(*targets, python=project.python, **options)
        return {each.sides["its reason"]: each for each in results if each.suite == "run"}

    return run


def test_a_narrowed_run_does_not_judge_what_it_left_out(complaints):
    assert complaints("mylib:Good", suites=["pickle"]) == {}
    assert complaints("mylib:Kind", suites=["equality"]).keys() == {"mended"}


def test_names_listed_in_vain_warn_and_a_stale_waiver_has_a_repro(complaints, project):
    found = complaints()
    statuses = {reason: result.status for reason, result in found.items()}
    assert statuses == {"members": "warn", "no subject": "warn", "mended": "fail"}
    with pytest.raises(AssertionError):
        exec(found["mended"].repro, {})
    project.write("pyproject.toml", "[tool.dtypegate]")
    exec(found["mended"].repro, {})


def test_a_result_is_held_against_its_own_waivers_only(project, monkeypatch):
    names = [f"E{number}" for number in range(30)]
    project.write("many.py", f"import enum\nfor n in {names}: globals()[n] = enum.Enum(n, 'A B')")
    subjects = ["many:E*", *(f"many:{name}" for name in names), "many"]
    tables = (f'{{check = "pickle.roundtrip", subject = "{s}", reason = "x"}}' for s in subjects)
    project.write("pyproject.toml", f"[tool.dtypegate]\nwaiver = [{', '.join(tables)}]")
    asked = []
    monkeypatch.setattr(Waiver, "applies", lambda waiver, *arguments: asked.append(waiver))
    results = dtypegate.check("many", suites="pickle", python=project.python)
    assert {waiver.subject for waiver in asked} == set(subjects)
    assert [waiver.subject for waiver in asked[:3]] == ["many:E*", "many:E0", "many"]
    assert len(asked) <= 2 * 3 * len(results)
