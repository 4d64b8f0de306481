"""A check that searches at random finds other things with each release of its generator."""

import json

import pytest

PLUGIN = """
from dtypegate.authoring import Finding, Status, Suite, check

def finds(name, **fields):
    def run(subject, context):
        for cause in getattr(subject.obj, name, "").split():
            yield Finding(Status.FAIL, "wrong", cause=cause)
    return check(f"own.{name}", why="", remedy="", **fields)(run)

SUITE = Suite("own", "", [finds("fixed"), finds("search", random=True)])
"""


def library(fixed, search):
    lines = ["import enum", "Kind = enum.IntEnum('Kind', 'A B')"]
    return "\n".join([*lines, f"Kind.fixed, Kind.search = {fixed!r}, {search!r}"])


@pytest.mark.parametrize(
    ("waiver", "fixed", "search", "failing"),
    [
        ('check = "own.search"', "", "", []),
        ('check = "own.fixed"', "", "", ["run.stale_waiver"]),
        ('check = "own"', "", "", ["run.stale_waiver"]),
        ('check = "own.fixed", cause = "tie"', "tie", "tie", []),
        ('check = "own.fixed", cause = "tie"', "tie", "nan", ["own.search"]),
        ('check = "own.fixed"', "tie", "tie", []),
        ('check = "own.fixed"', "tie", "nan", ["own.search"]),
        ('check = "own.search", cause = "tie"', "tie", "tie", ["own.fixed"]),
    ],
)
def test_luck_decides_nothing_of_a_waived_fault(project, plugin, waiver, fixed, search, failing):
    plugin(PLUGIN)
    project.write("mylib.py", library(fixed, search))
    table = f'{{{waiver}, subject = "mylib:Kind", reason = "Known."}}'
    project.write("pyproject.toml", f"[tool.dtypegate]\nwaiver = [{table}]")
    _, results = project.results("mylib", "--suite", "own")
    assert [each["check"] for each in results if each["status"] == "fail"] == failing
    assert len([each for each in results if each["suite"] == "own"]) == 2


def test_diff_knows_a_fault_that_old_showed_under_another_check(project, plugin):
    plugin(PLUGIN)
    project.write("old/lib.py", library("tie", ""))
    project.write("new/lib.py", library("tie", "tie nan"))
    options = ["--suite", "own", "--format", "json", "--python", project.python]
    results = json.loads(project.run("diff", "old", "new", "lib", *options).stdout)["results"]
    found = {each["cause"]: each["status"] for each in results if each["check"] == "own.search"}
    assert found == {"tie": "warn", "nan": "fail"}
