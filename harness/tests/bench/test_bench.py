"""Real runs. Every slowdown is gross or counted, so that a busy machine changes no verdict."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dtypegate import UsageError
from dtypegate.cli import app
from dtypegate.commands.bench.command import compare_overhead
from dtypegate.commands.bench.listing import all_operations
from dtypegate.config.settings import Settings
from dtypegate.dashboard import sampling
from dtypegate.engine.runner import Runner
from dtypegate.model.spec import SubjectSpec

OLD = """
import enum

class Base(enum.IntEnum):
    pass

Small = Base("Small", "A B")
Large = Base("Large", "A B C")
Gone = Base("Gone", "A B")
del Base
"""
NEW = """
import enum, time
import newcomer

def audit():
    sum(range(100))

class Base(enum.IntEnum):
    def __hash__(self):
        audit()
        return int.__hash__(self)

Small = Base("Small", "A B")
Large = Base("Large", "FIRST A B C")
Added = Base("Added", "A B")
del Base
"""
CONFIG = """
[tool.dtypegate]
threshold = 150
thresholds = { int = 500 }
[[tool.dtypegate.waiver]]
check = "overhead.dict_lookup"
subject = "lib"
reason = "Audited on purpose."
"""
MYLIB = (SubjectSpec(target="lib:Kind"),)


@pytest.fixture(scope="module")
def release(version, tmp_path_factory, bare_python):
    """The command's exit status and JSON for a release that has a little of everything."""
    old = version(lib=OLD).paths[0]
    new = version(lib=NEW, newcomer="import time; time.sleep(0.05)").paths[0]
    config = tmp_path_factory.mktemp("config") / "pyproject.toml"
    config.write_text(CONFIG)
    options = ["--config", str(config), "--python", bare_python, "--format", "json"]
    done = CliRunner().invoke(app, ["bench", old, new, "lib", *options], catch_exceptions=False)
    document = json.loads(done.stdout)
    found = {(each["subject"], each.get("operation")): each for each in document["results"]}
    return done.exit_code, document["environment"], found, (old, new)


def test_a_regression_fails_and_is_explained(release):
    status, _, found, _ = release
    result = found["lib:Large", "hash"]
    assert (status, result["status"], result["check"]) == (1, "fail", "overhead.hash")
    assert 2.5 < result["interval"][0] <= result["ratio"] <= result["interval"][1]
    assert "__hash__" in result["message"] and "lib.audit" in result["message"]
    assert list(result["sides"]) == ["old", "new", "IntEnum"]


def test_what_did_not_change_passes(release):
    same = ["member_access", "eq", "int", "value", "lookup_by_value", "pickle"]
    assert {release[2]["lib:Large", name]["status"] for name in same} == {"pass"}


def test_thresholds_and_waivers_go_by_operation(release):
    found = release[2]
    assert "500%" in found["lib:Large", "int"]["message"]
    assert "150%" in found["lib:Large", "eq"]["message"]
    assert found["lib:Large", "dict_lookup"]["status"] == "waived"


def test_a_slow_import_names_the_new_module(release):
    result = release[2]["lib", "import"]
    assert result["status"] == "fail" and "newcomer" in result["message"]


def test_types_of_one_implementation_are_measured_once(release):
    result = release[2]["lib:Small", "hash"]
    assert (result["status"], result["shared_with"]) == ("fail", "lib:Large")


def test_a_type_that_one_side_lacks_is_no_pass(release):
    assert [release[2][f"lib:{name}", None]["status"] for name in ("Gone", "Added")] == [
        "warn",
        "skip",
    ]


def test_the_report_names_both_sources_and_leaves_them_clean(release):
    _, environment, _, folders = release
    assert {"python", "packages"} <= environment.keys()
    assert (environment["old"]["source"], environment["new"]["source"]) == folders
    assert not [each for folder in folders for each in Path(folder).rglob("*.pyc")]


def test_broken_statements_are_errors_and_the_rest_are_measured(version):
    common = "import os, time\ndef f(): assert os.environ['PYTHONHASHSEED'] == '0'\n"
    old = version(lib=common + "def only_old(): pass")
    said = {
        "1 / 0": "on both sides, the statement or its setup raises ZeroDivisionError",
        "only_old()": "in NEW, the statement or its setup raises NameError",
        "os.abort()": "aborts the process",
        "os._exit(0)": "exits the process with status 0",
        "time.sleep(600)": "hangs",
        "f()": "raises AssertionError",  # only after its dry_run
    }
    statements = (*said, "os.write(1, b'')")
    settings = Settings(stmt=statements, setup=("from lib import *",), timeout=5, threshold=200)
    report = compare_overhead(settings, old, version(lib=common))
    *broken, sound = report.results
    for result in broken:
        assert (result.status, result.ratio) == ("error", None)
        assert said[result.operation] in result.message
    assert (len(broken), sound.status, report.exit_status) == (len(said), "pass", 2)


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [("1", "1 / 0", "warn"), ("1", "os.abort()", "fail"), ("1 / 0", "1", "skip")],
)
def test_a_built_in_operation_that_breaks_on_one_side(version, before, after, status):
    source = "import enum, os\nclass Kind(enum.Enum):\n    A = 1\n    __int__ = lambda self: {}"
    old, new = (version(lib=source.format(body)) for body in (before, after))
    (result,) = compare_overhead(Settings(subjects=MYLIB), old, new, only="int").results
    assert (result.status, result.ratio) == (status, None)


def test_a_target_that_one_side_lacks_is_an_error(version):
    old = version(lib="import enum\nKind = enum.IntEnum('Kind', 'A B')")
    report = compare_overhead(Settings(subjects=MYLIB), old, version(lib=""))
    (result,) = report.results
    assert report.exit_status == 2 and result.message.startswith("in NEW, unknown name")


def test_an_unknown_operation_is_refused(version):
    side = version()
    with pytest.raises(UsageError, match="unknown operation"):
        compare_overhead(Settings(stmt=("1",)), side, side, only="overhead.hash")


def test_one_interpreter_is_timed_for_the_record(version, monkeypatch):
    side = version(lib="import enum\nKind = enum.Enum('Kind', 'A B')")
    settings = Settings(subjects=MYLIB, stmt=("time.sleep(0.002)", "1 / 0"), setup=("import time",))
    with Runner(settings, side) as runner:
        operations = all_operations(runner)
    # Every sample of the subject, in place of the one figure that is made of them.
    monkeypatch.setattr(sampling, "_reading", lambda case: [own for _, own in case.samples])
    readings, untimed = sampling.take_readings(operations, side, 2, settings.timeout)
    seconds = {listed.operation.name: samples for listed, samples in readings.items()}
    assert {len(samples) for samples in seconds.values()} == {2}
    assert min(seconds["time.sleep(0.002)"]) > 0.001 > max(seconds["eq"])
    assert "import" in seconds and "int" not in seconds
    errors = [*runner.load_errors, *(each for each in untimed if each.status == "error")]
    assert [error.operation for error in errors] == ["1 / 0"]


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_three_percent_is_caught_by_counting(version):
    def source(repeats):
        body = "    table[Kind.B]\n"
        head = "import enum\nKind = enum.IntEnum('Kind', 'A B')\ntable = dict.fromkeys(Kind)\n"
        work = f"for _ in range({repeats * 4000}): pass\n"
        return f"{head}{work}def slowed():\n{body * repeats}def same():\n{body * 100}"

    settings = Settings(
        subjects=MYLIB,
        stmt=("slowed()", "same()"),
        setup=("from lib import *",),
        method="instructions",
        threshold=2,
    )
    report = compare_overhead(settings, version(lib=source(100)), version(lib=source(103)))
    ratios = {each.operation: each.ratio for each in report.results if each.status != "pass"}
    assert ratios == pytest.approx({"import": 1.03, "slowed()": 1.03}, abs=0.003)
    assert report.exit_status == 1
