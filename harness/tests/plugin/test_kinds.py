"""A kind of subject that the harness has never heard of: a file of scales."""

import json

import pytest

PLUGIN = '''
import os, pathlib, types
from dtypegate.authoring import Finding, Status, SubjectKind, Suite, UsageError, check

def load(spec):
    if not (path := pathlib.Path(spec.target)).is_file():
        raise UsageError(f"{path} is no file.")
    if path.read_text() == "abort":
        os.abort()
    return [types.SimpleNamespace(name=spec.label, scales=path.read_text().split())]

SCALES = SubjectKind(
    name="scales",
    noun="a file of scales",
    recognises=lambda spec: spec.target.endswith(".scales"),
    load=load,
    describe=lambda subject: {"member_count": len(subject.scales)},
    why_not="it needs a .scales file, not {}",
)

@check("scales.finite", kind="scales", why="NaN spreads.", remedy="Quantize again.")
def finite(subject, context):
    """Every scale is finite."""
    for place, scale in enumerate(subject.scales):
        if scale == "nan":
            yield Finding(Status.FAIL, "a scale is NaN", members=[f"layer{place}"], cause="nan")

SUITE = Suite("scales", "Scales are usable.", [finite], kinds=[SCALES])
'''
CONFIG = """
[tool.dtypegate]
python = {!r}
suites = ["scales", "equality"]
subject = [{{target = "out/model.scales"}}, {{target = "mylib:Kind"}}]
"""


@pytest.fixture(autouse=True)
def scales(project, plugin):
    plugin(PLUGIN)
    project.write("out/model.scales", "1.0 nan 2.0 nan")
    project.write("pyproject.toml", CONFIG.format(project.python))


def test_it_is_checked_and_reported_beside_an_enum(project, run_pytest):
    status, results = project.results()
    found = {(each["check"], each["subject"]): each for each in results}
    assert (status, found["scales.finite", "out/model.scales"]["members"]) == (
        1,
        ["layer1", "layer3"],
    )
    assert {key: each["message"] for key, each in found.items() if key[0].endswith("*")} == {
        ("equality.*", "out/model.scales"): "it applies to enums, not to a file of scales",
        ("scales.*", "mylib:Kind"): "it needs a .scales file, not an enum",
    }
    for format in ("text", "markdown", "junit", "github", "html"):
        assert "a scale is NaN" in project.run("check", "--format", format).stdout
    assert run_pytest("--dtypegate").outcomes["scales.finite[out/model.scales]"] == "failure"


def test_a_baseline_waives_the_members_that_fail_today(project):
    assert project.run("init", "--baseline").returncode == 0
    status, results = project.results()
    assert (status, [r["check"] for r in results if r["status"] == "waived"]) == (
        0,
        ["scales.finite"],
    )
    project.write("out/model.scales", "nan nan 2.0 nan")
    status, results = project.results()
    assert (status, [r["members"] for r in results if r["status"] == "fail"]) == (1, [["layer0"]])


def test_a_snapshot_of_it_shows_a_regression(project):
    project.write("out/model.scales", "1.0")
    assert project.run("snapshot", "-o", "old.json").returncode == 0
    project.write("out/model.scales", "nan")
    done = project.run("diff", "old.json", f"python:{project.python}", "--format", "json")
    failures = [each for each in json.loads(done.stdout)["results"] if each["status"] == "fail"]
    assert [(each["check"], each["preexisting"]) for each in failures] == [("scales.finite", False)]


def test_a_file_that_does_not_load_is_an_error(project):
    project.write("bad.scales", "abort")
    status, results = project.results("gone.scales", "bad.scales")
    assert (status, [each["message"] for each in results]) == (
        2,
        ["gone.scales is no file.", "reading bad.scales aborts the process (SIGABRT)."],
    )


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ('kind="scales"', 'kind="scale"', "Did you mean 'scales'?"),
        ('name="scales"', 'name="enum"', "two kinds of subject are named 'enum'"),
    ],
)
def test_a_mistake_in_the_plugin_is_named(project, plugin, right, wrong, complaint):
    plugin(PLUGIN.replace(right, wrong))
    done = project.run("check")
    assert (done.returncode, complaint in done.stderr) == (2, True)
