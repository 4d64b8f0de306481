import json
import os
import subprocess
import sys

import pytest

from dtypegate.commands import history
from dtypegate.config.settings import Settings
from dtypegate.dashboard.project import Project
from dtypegate.dashboard.series import read_series

LIBRARY = """
import enum

class Kind(enum.IntEnum):
    A = 1
    B = 2
"""
SLOW_HASH = """
    def __hash__(self):
        return sum(range(200)) * 0 + int(self)
"""
TARGET = ("--target", "lib:Kind")


@pytest.fixture
def dtypegate(dtypegate):
    return lambda *arguments: dtypegate(*arguments, "--samples", 1)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def stored(folder):
    return {path: path.read_bytes() for path in folder.glob("results/**/*") if path.is_file()}


def series(folder, name="lib"):
    return read_series(folder / "results/history" / name, name)


def line(found, benchmark):
    return [run.values(found.benchmarks[benchmark])[()] for run in found.runs]


def test_folders_are_recorded_in_order_and_only_once(dtypegate, folder):
    write(folder / "v9/lib.py", LIBRARY)
    write(folder / "v10/lib.py", LIBRARY + SLOW_HASH)
    assert dtypegate("history", folder / "v10", *TARGET).status == 0
    first = stored(folder)

    run = dtypegate("history", "v9", "v10", *TARGET)
    assert run.status == 0
    assert "v9: recorded 9 operations\nv10: already recorded" in run.out
    assert first.items() < stored(folder).items()
    assert series(folder).labels == ["v9", "v10"]
    before, after = line(series(folder), "lib_Kind.hash")
    assert after > 5 * before
    # The control is Python's own IntEnum, which the slow method leaves alone.
    v9, v10 = series(folder).runs
    assert v9.controls.keys() == v10.controls.keys() == series(folder).benchmarks.keys()
    assert after > 5 * v10.controls["lib_Kind.hash"]

    # What is new is added to the same point, and leaves the old figures alone.
    statement = f"len({str(folder)!r})"
    assert "recorded 1 operation\n" in dtypegate("history", "v9", *TARGET, "--stmt", statement).out
    assert line(series(folder), "lib_Kind.hash") == [before, after]
    assert len(series(folder).runs[0].document["results"]) == 10
    for path, data in stored(folder).items():
        assert folder.parent.name not in f"{path.relative_to(folder)} {data}"

    write(folder / "v10/lib.py", LIBRARY)
    assert "v10: recorded" in dtypegate("history", "v10", *TARGET).out
    assert line(series(folder), "lib_Kind.hash")[1] < after / 5


def test_an_operation_that_raises_is_named(dtypegate, folder):
    write(folder / "v1/lib.py", LIBRARY + "\n    def __int__(self):\n        raise TypeError\n")
    done = dtypegate("history", "./v1", *TARGET)
    assert done.status == 0
    assert "not timed, because it fails: lib:Kind int\n" in done.out


def test_commits_of_one_second_keep_their_order(dtypegate, folder):
    def git(*arguments):
        date = "2024-01-01T00:00:00Z"
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        variables = {**os.environ, "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        return subprocess.check_output(["git", *identity, *arguments], env=variables, text=True)

    git("init", "--quiet")
    for number in range(3):
        write(folder / "lib.py", f"NUMBER = {number}\n")
        git("add", "lib.py")
        git("commit", "--quiet", "--message", "Count")
    timed = ("--setup", "import lib", "--stmt", "lib.NUMBER", "--name", "lib")
    assert dtypegate("history", "git:HEAD", *timed).status == 0
    run = dtypegate("history", "git:HEAD~2", "git:HEAD", "--between", *timed)
    assert (run.status, run.out.count(": recorded")) == (0, 2)
    commits = [run.document["commit_hash"] for run in series(folder).runs]
    assert commits == git("rev-list", "--reverse", "HEAD").split()


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, "statements"),
        ({"pyproject.toml": "[project]\nname = 'My_Lib'"}, "my-lib"),
        ({"results/history/mon_projét/.keep": ""}, "mon_projét"),  # as release 0.1.0 named it
    ],
)
def test_a_history_of_statements_is_named_after_the_project(folder, files, name):
    for path, text in files.items():
        write(folder / path, text)
    found = history.History(["."], Settings(stmt=("1",)), Project.here(), samples=1)
    assert found.folder.name == name


def test_a_recorded_release_is_not_installed_again(dtypegate, folder, monkeypatch):
    write(folder / "files/lib.py", LIBRARY)
    prepare, prepared = history.prepare, []

    def prepare_from_files(source, settings):
        prepared.append(source.label)
        return prepare("files", settings)

    monkeypatch.setattr(history, "prepare", prepare_from_files)
    assert dtypegate("history", "My_Lib==1.10", "--stmt", "1").status == 0
    assert dtypegate("history", "my-lib==1.9", "my-lib==1.10.0", "--stmt", "1").status == 0
    assert prepared == ["My_Lib==1.10", "my-lib==1.9"]
    assert series(folder, "my-lib").labels == ["1.9", "1.10"]


def test_an_interpreter_is_placed_by_its_packages_version(dtypegate, folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    (site,) = folder.glob("env/lib/*/site-packages")
    write(site / "lib.py", LIBRARY)
    write(site / "lib-2.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lib\nVersion: 2.1\n")
    write(site / "lib-2.1.dist-info/RECORD", "lib.py,,\n")
    assert dtypegate("history", "python:env/bin/python", *TARGET).status == 0
    assert series(folder).labels == ["2.1"]
    assert not any(b"env/" in data for data in stored(folder).values())


def test_a_source_that_fails_is_an_error_and_spares_the_others(dtypegate, folder):
    write(folder / "old/lib.py", "import os; os._exit(0)")
    write(folder / "new/lib.py", LIBRARY)
    run = dtypegate("history", "old", "new", *TARGET, "--stmt", "1 / 0")
    assert run.status == 2
    assert "error: old: lib:Kind" in run.err
    assert "new: statements: `1 / 0` was not measured: the statement or its setup" in run.err
    assert series(folder).labels == ["new"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "nothing to time"),
        (["lib", *TARGET], "it needs a version"),
        (["git:HEAD", *TARGET], "only inside a git repository"),
        (["one==1", "two==1", *TARGET], "not of one and two"),
        ([".", *TARGET, "--results", "file/results"], "file is a file"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(dtypegate, folder, arguments, message):
    (folder / "file").touch()
    run = dtypegate("history", *arguments)
    assert run.status == 2
    assert message in run.err
    assert [path.name for path in folder.iterdir()] == ["file"]


def test_releases_and_commits_share_one_axis(record, folder):
    for release in ("1.10", "1.9", "1.10rc1", "2.0"):
        record(release)
    record("1.11.dev0", kind="commit", label="bbb", date=1)
    record("1.11.dev0", kind="commit", label="aaa", date=2)
    assert series(folder).labels == ["1.9", "1.10rc1", "1.10", "bbb", "aaa", "2.0"]


def test_subjects_that_differ_in_punctuation_stay_apart(record, folder):
    for subject in ("lib:make(shift=1)", "lib:make(shift=-1)"):
        record("1.0", subject=subject)
    assert len(series(folder).runs[0].document["results"]) == 2


def test_asv_reads_what_is_recorded(record, folder):
    results = pytest.importorskip("asv.results")
    record("1.0", seconds=2.5e-8)
    (result,) = results.iter_results(str(folder / "results"))
    benchmarks = json.loads((folder / "results/history/lib/benchmarks.json").read_text())
    assert result.get_result_keys(benchmarks) == {"lib_Kind.eq"}
    assert result.get_result_value("lib_Kind.eq", []) == [2.5e-8]
