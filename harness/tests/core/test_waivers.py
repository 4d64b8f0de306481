import pytest

import dtypegate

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
            if each.check in ("pickle.roundtrip", "run.stale_waiver")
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


def test_a_waiver_with_nothing_left_to_cover_fails_the_run(statuses):
    assert "stale" in statuses(check="pickle.side_effects")
    assert "stale" in statuses(members=["A"])


def test_a_waiver_whose_check_did_not_run_is_not_stale(statuses):
    assert statuses(suite="equality") == {}
    assert "stale" not in statuses(check="pickle.weights_only")
