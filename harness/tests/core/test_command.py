"""`dtypegate check` as a script sees it: statuses, JSON, and bad input."""

import json
import os
import subprocess
import sys

import pytest

import dtypegate

UNHASHABLE = """
import enum

class Base(enum.IntEnum):
    __hash__ = None

First = Base("First", [f"M{i}" for i in range(200)], module=__name__)
Second = Base("Second", "A B", module=__name__)
"""
WARNS = """
import enum

class Kind(enum.Enum):
    A = 0
    def __eq__(self, other):
        return self is other or other == "A"
    def __hash__(self):
        return 0
"""


def test_json_is_alone_on_standard_output_with_the_promised_fields(project):
    done = project.run("check", "mylib:Kind", "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["schema"]) == (0, 1)
    assert {"python", "packages"} <= set(report["environment"])
    fields = {"check", "suite", "subject", "status", "message", "members", "upstream", "repro"}
    assert all(fields <= set(result) for result in report["results"])
    assert {result["subject"] for result in report["results"]} == {"mylib:Kind"}


def test_what_does_not_run_is_listed_with_its_reason(project):
    _, results = project.results("mylib:Kind")
    skips = {each["check"]: each["message"] for each in results if each["status"] == "skip"}
    assert skips["compile.*"] == skips["pickle.weights_only"] == "torch is not installed"
    assert {"sync.*", "numerics.*"} <= set(skips)
    assert not any(each["suite"] == "numba" for each in results)


def test_a_failure_outranks_an_error_in_the_exit_status(project):
    project.write("broken.py", UNHASHABLE)
    status, results = project.results("broken", "absent")
    assert status == 1
    assert {"fail", "error"} <= {result["status"] for result in results}


def test_one_cause_is_one_entry_with_the_law_first_and_a_repro(project):
    project.write("broken.py", UNHASHABLE)
    text = project.run("check", "broken").stdout
    assert text.count("FAIL") == 1
    assert "FAIL equality.hashable  Every member has a hash" in text
    assert "and 194 more" in text
    assert "broken:Second" in text
    assert "from broken import First" in text


def test_strict_turns_a_warning_into_a_failure(project):
    project.write("warns.py", WARNS)
    assert project.run("check", "warns").returncode == 0
    assert project.run("check", "warns", "--strict").returncode == 1


def test_the_report_goes_to_a_file_and_leaves_nothing_else(project):
    done = project.run("check", "mylib", "--format", "json", "-o", "report.json")
    assert (done.returncode, done.stdout) == (0, "")
    assert json.loads((project.folder / "report.json").read_text())["results"]
    assert {file.name for file in project.folder.iterdir()} == {"mylib.py", "report.json"}


def test_a_subjects_text_cannot_steer_the_terminal_or_a_ci_log(project):
    project.write(
        "loud.py",
        r"""
        import enum
        class Kind(enum.Enum):
            A = 0
            def __hash__(self):
                return 0
            def __eq__(self, other):
                raise TypeError("[/red]\x1b[2J\ud800 ##[error]x")
        """,
    )
    done = project.run("check", "loud")
    assert done.returncode == 1
    assert r"[/red]\x1b[2J\ud800" in done.stdout
    assert "##[" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "nothing to check"),
        (["absent"], "no module named 'absent'"),
        (["mylib:Knd"], "Did you mean 'Kind'?"),
        (["json"], "offers no enum-like type"),
        (["json:loads", "--match", "bytes"], "needs a --recipe"),
        (["mylib:Kind; import os"], "is not a target"),
        (["mylib:Kind(print(1))"], "only literals"),
        (["src/mylib.py"], "names a file"),
        (["mylib", "--suite", "pickel"], "Did you mean 'pickle'?"),
        (["mylib", "--suite", "compile"], "torch is not installed"),
        (["mylib", "--suite", "sync"], "can run on no subject"),
        (["mylib", "--format", "jsno"], "Did you mean 'json'?"),
        (["mylib", "--timeout", "0"], "above 0"),
        (["mylib", "--jobs", "0"], "1 or more"),
        (["mylib", "--path", "nowhere"], "does not exist"),
        (["mylib", "-o", "nowhere/report.txt"], "cannot write"),
        (["mylib", "--python", "nowhere/python"], "not a Python executable"),
        (["mylib", "--python", "/bin/true"], "cannot start a worker"),
        (["mylib", "--config", "nowhere.toml"], "cannot read the config"),
        (["mylib:Kind", "--enum", "Kind"], "add --header"),
        (["--profile", "refquan"], "Did you mean 'refquant'?"),
        (["--recipe", "mxfp8"], "must go with a target"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(project, arguments, expected):
    done = project.run("check", *arguments)
    assert done.returncode == 2
    assert expected in done.text


def test_the_python_api_returns_results_and_raises_for_bad_settings(project):
    results = dtypegate.check("mylib:Kind", suites=["pickle"], python=project.python)
    assert {result.suite for result in results} == {"pickle"}
    assert {result.status for result in results} == {"pass", "skip"}
    with pytest.raises(dtypegate.UsageError, match="Did you mean 'mirror'"):
        dtypegate.check("mylib:Kind", miror="mylib:Kind")


def test_list_and_explain_come_from_the_records(project):
    listed = json.loads(project.run("list", "--format", "json").stdout)["checks"]
    record = next(each for each in listed if each["id"] == "pickle.roundtrip")
    explained = " ".join(project.run("explain", "pickle.roundtrip").stdout.split())
    assert all(record[part] in explained for part in ("law", "why", "remedy"))
    assert "Did you mean 'pickle.roundtrip'" in project.run("explain", "pickle.rondtrip").text


def test_the_host_imports_neither_torch_nor_the_subject(project):
    program = (
        "import sys, dtypegate; dtypegate.check('mylib', suites=['pickle']);"
        "print({'torch', 'numpy', 'mylib'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "set()\n"


def test_another_interpreter_does_not_see_the_hosts_packages(project):
    project.write("elsewhere/leaked.py", "from mylib import Kind")
    project.write("needs_typer.py", "import typer\nfrom mylib import Kind")
    folders = [str(project.folder / "elsewhere"), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
    text = project.run("check", "leaked", "needs_typer", env=env).text
    assert "no module named 'leaked'" in text
    assert "No module named 'typer'" in text
