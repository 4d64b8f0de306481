import json

import pytest

LIBRARY = """
import enum, os

class Kind(enum.IntEnum):
    BYTE, E4M3 = 0, 1

class Aborts(enum.IntEnum):
    A, B = 0, 1
    def __deepcopy__(self, memo):
        os.abort()

class Swaps(enum.IntEnum):
    A, B = 0, 1
    def __copy__(self):
        return Swaps.A

class Stringly(enum.Enum):
    A, B = 0, 1
    def __eq__(self, other):
        return self is other or (isinstance(other, str) and other == self.name.lower())
    __hash__ = enum.Enum.__hash__
"""
CONFIG = """
[tool.pytest.ini_options]
testpaths = ["tests"]
addopts = "--strict-markers"
filterwarnings = ["error", "ignore::pytest.PytestAssertRewriteWarning"]

[tool.dtypegate]
python = {python!r}
suites = ["equality", "pickle"]
subject = [{{target = "mylib"}}, {{target = "missing:Kind"}}]
waiver = [
    {{check = "pickle.copy", subject = "mylib:Swaps", reason = "Never copied."}},
    {{check = "pickle.side_effects", subject = "mylib:Aborts", reason = "The same abort."}},
    {{check = "equality.hash", subject = "mylib", reason = "Mended long ago."}},
    {{check = "pickle.weights_only", subject = "mylib", reason = "Needs torch."}},
]
"""


@pytest.fixture
def configured(project):
    project.write("mylib.py", LIBRARY)
    project.write("pyproject.toml", CONFIG.format(python=project.python))
    project.write("tests/test_own.py", "def test_own(): pass")


def named(outcomes, wanted):
    return sorted(name for name, outcome in outcomes.items() if outcome == wanted)


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "2"]], ids=["serial", "xdist"])
def test_each_pair_is_a_test_and_an_abort_fails_only_its_own(configured, run_pytest, options):
    done = run_pytest("--dtypegate", *options)
    assert done.returncode == 1
    assert named(done.outcomes, "failure") == [
        "pickle.copy[mylib:Aborts]",
        "run.load[missing:Kind]",
        "run.stale_waiver[equality.hash-mylib]",
    ]
    assert "pickle.copy[mylib:Swaps]" in named(done.outcomes, "xfailed")
    assert done.outcomes["run.stale_waiver[pickle.copy-mylib:Swaps]"] == "passed"
    assert done.outcomes["pickle.weights_only[mylib:Kind]"] == "skipped"
    assert done.outcomes["pickle.fresh_process[mylib:Aborts]"] == "passed"
    assert done.outcomes["test_own"] == "passed"
    assert "aborts the process" in done.text
    assert "copy.deepcopy" in done.text
    # A warning is shown, but the project's "error" filter does not make it a failure.
    assert done.outcomes["equality.foreign[mylib:Stringly]"] == "passed"
    assert "DtypegateWarning: WARN equality.foreign" in done.text


def test_tests_are_selected_by_keyword_and_suite(configured, run_pytest):
    done = run_pytest("--dtypegate", ".", "-m", "pickle", "-k", ":Kind and not roundtrip")
    assert named(done.outcomes, "failure") == ["run.load[missing:Kind]"]
    assert named(done.outcomes, "passed") == [
        f"pickle.{name}[mylib:Kind]" for name in ("copy", "fresh_process", "side_effects")
    ]


def test_a_node_id_runs_one_test(configured, run_pytest):
    done = run_pytest("--dtypegate", "pyproject.toml::run.stale_waiver[equality.hash-mylib]")
    assert done.outcomes == {"run.stale_waiver[equality.hash-mylib]": "failure"}


def test_the_plugin_loads_nothing_where_it_is_unused(project, run_pytest):
    project.write("pyproject.toml", "[tool.dtypegate]\nmisspelt = 1")
    project.write(
        "test_own.py",
        """
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.startswith(("dtypegate", "refquant"))}
            assert ours == {"dtypegate", "dtypegate.pytest_plugin"}
        """,
    )
    assert run_pytest().outcomes == {"test_modules": "passed"}


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("", "nothing to check"),
        ("[tool.dtypegate]\nsuites = ['pikle']", "Did you mean 'pickle'?"),
    ],
)
def test_a_bad_config_is_a_usage_error(project, run_pytest, config, complaint):
    project.write("pyproject.toml", config)
    done = run_pytest("--dtypegate")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert complaint in done.text
    assert "Traceback" not in done.text


def test_a_run_in_which_no_check_can_run_is_not_green(project, run_pytest):
    project.write("gate.toml", "[[tool.dtypegate.subject]]\ntarget = 'mylib'\nsuites = ['sync']")
    done = run_pytest("--dtypegate-config=gate.toml")
    assert done.returncode != 0
    assert "no check can run" in done.text


def test_a_few_lines_in_a_test_file_declare_checks_and_benchmarks(project, run_pytest):
    project.write("pytest.ini", "[pytest]\npythonpath = src")
    project.write("src/inner.py", LIBRARY)
    project.write(
        "tests/test_gate.py",
        f"""
        from dtypegate.testing import benchmarks, checks

        test_sound = checks("inner:Kind", suites=["equality"], python={project.python!r})
        test_broken = checks("inner:Swaps", suites=["pickle"], python={project.python!r})
        test_overhead = benchmarks("inner:Stringly")
        """,
    )
    done = run_pytest("-p", "benchmark", "--benchmark-json=times.json")
    assert named(done.outcomes, "failure") == ["pickle.copy[inner:Swaps]"]
    assert done.outcomes["equality.hash[inner:Kind]"] == "passed"
    assert done.outcomes["overhead.int[inner:Stringly]"] == "skipped"
    times = json.loads((project.folder / "times.json").read_text())["benchmarks"]
    iterations = {each["name"]: each["stats"]["iterations"] for each in times}
    assert iterations["overhead.hash[inner:Stringly]"] > 1
    assert iterations["overhead.import[inner]"] == 1


def test_the_configs_operations_become_benchmarks(project, run_pytest):
    project.write(
        "pyproject.toml",
        """
        [tool.dtypegate]
        subject = [{target = "mylib:Kind"}]
        setup = "n = 0"
        stmt = "n += 1"
        """,
    )
    done = run_pytest("-p", "benchmark", "--dtypegate-benchmarks", "--benchmark-disable")
    assert done.returncode == 0
    assert {"overhead.eq[mylib:Kind]", "overhead.n += 1[statements]"} < set(done.outcomes)
    assert set(done.outcomes.values()) == {"passed"}


def test_a_declaration_fails_if_the_plugin_is_off(project, run_pytest):
    project.write("test_gate.py", "import dtypegate.testing as t\ntest_kind = t.checks('mylib')")
    done = run_pytest("-p", "no:dtypegate")
    assert done.outcomes == {"test_kind": "failure"}
    assert "plugin is not loaded" in done.text
