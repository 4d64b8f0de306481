"""Waivers hold a cause's id, so they outlast any change to a message."""

import json
import tomllib

import pytest

from dtypegate.causes import ids_for

PLUGIN = """
import os
from dtypegate.authoring import Finding, Status, Suite, check

def finds(subject, context):
    yield Finding(Status.FAIL, f"FIRST WORDS in {__file__}:12, line 7", cause="wrong")

def crashes(subject, context):
    if context.attempt("FIRST WORDS", "raise SystemExit(1)", cause="poking"):
        os.abort()
    yield from ()

def has_no_cause(subject, context):
    yield Finding(Status.FAIL, f"see {__file__}:12")

CHECKS = [check(f"own.{f.__name__}", why="", remedy="")(f) for f in (finds, crashes, has_no_cause)]
SUITE = Suite("own", "", CHECKS)
"""
KIND = "import enum, os\n{0} = enum.IntEnum('{0}', 'A B')\n"
ABORTS_ON_LOADING = """
import enum, os
class Kind(enum.IntEnum):
    A = 0
    def __reduce_ex__(self, protocol):
        return restore, ()
def restore():
    return {}
"""


def test_a_baseline_holds_ids_and_survives_new_words(project, plugin):
    plugin(PLUGIN)
    done = project.run("init", "mylib", "--baseline", "--suite", "own", "--python", project.python)
    assert "own.crashes on mylib:Kind: FIRST WORDS aborts the process" in done.stdout
    text = (project.folder / "pyproject.toml").read_text()
    causes = [each["cause"] for each in tomllib.loads(text)["tool"]["dtypegate"]["waiver"]]
    assert causes == ["wrong", "crash:poking", "see extra.py"]
    assert not [part for part in ("/", ":12", "line 7") if part in text]

    plugin(PLUGIN.replace("FIRST WORDS", "other words").replace(":12", ":40"))
    status, results = project.results()
    assert (status, [each["status"] for each in results]) == (0, ["waived"] * 3)


def waive(project, **keys):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {**keys, "reason": "Known."}.items()]
    project.write("pyproject.toml", "\n".join(["[[tool.dtypegate.waiver]]", *lines]))


def waived(project, *command):
    done = project.run(*command, "--python", project.python, "--format", "json")
    results = json.loads(done.stdout)["results"]
    return {each["cause"] for each in results if each["status"] == "waived"}


@pytest.mark.parametrize(
    "cause", ["crash:load:NEW", "loading OLD's files in NEW aborts the process (SIGABRT)"]
)
def test_a_crash_in_diff_is_waived_by_its_id_or_its_released_message(project, cause):
    project.write("old/lib.py", ABORTS_ON_LOADING.format("Kind.A"))
    project.write("new/lib.py", ABORTS_ON_LOADING.format("os.abort()"))
    waive(project, check="pickle", subject="lib", cause=cause)
    assert waived(project, "diff", "old", "new", "lib", "--suite", "pickle") == {"crash:load:NEW"}


def test_a_type_that_bench_misses_is_waived_by_its_released_message(project):
    project.write("old/lib.py", KIND.format("Gone"))
    project.write("new/lib.py", KIND.format("Added"))
    cause = "NEW lacks this type; `dtypegate diff` says what that breaks"
    waive(project, check="overhead", subject="lib", cause=cause)
    assert waived(project, "bench", "old", "new", "lib") == {"subject-removed"}


@pytest.mark.parametrize(
    ("suite", "released", "id"),
    [
        (
            "overhead",
            "`f(x)` was not measured: NEW has no such operation",
            "operation-removed:f(x)",
        ),
        ("members", "reading it in NEW hangs: it timed out after 9 s (--timeout)", "hang:record"),
        (
            "run",
            "not compared: its target is a call, which is never made on a snapshot's word. Name "
            "the target, or pass the config or profile that declares it",
            "call-in-snapshot",
        ),
    ],
)
def test_a_released_message_stands_for_an_id(suite, released, id):
    assert id in ids_for(suite, released)
