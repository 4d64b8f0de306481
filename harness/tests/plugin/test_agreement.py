"""`dtypegate check`, `init --baseline` and pytest give one config one verdict."""

import pytest

LIBRARY = """
import enum
Big = enum.IntEnum("Big", "A B C")
Small = enum.IntEnum("Small", "A B")
Flawed = enum.IntEnum("Flawed", "A")
"""
PLUGIN = """
from dtypegate.authoring import Finding, Status, Suite, check

def suite(name, run, **fields):
    return Suite(name, "", [check(f"{name}.law", why="", remedy="", **fields)(run)])

def on(name, finding):
    return lambda subject, context: [finding] if subject.name.endswith(name) else []

SUITE = [
    suite("fails", on("Flawed", Finding(Status.FAIL, "wrong", members=["A"]))),
    suite("warns", on("Flawed", Finding(Status.WARN, "odd"))),
    suite("skips", on("", Finding(Status.SKIP, "nothing to look at"))),
    suite("shared", on("Small", Finding(Status.FAIL, "only alone")), shared=True),
    suite("absent", on("", Finding(Status.FAIL, "wrong")), needs=("no_such_module",)),
]
"""


def waiver(check, subject="mylib:Flawed", more=""):
    return f'waiver = [{{check = "{check}", subject = "{subject}", reason = "Known."{more}}}]'


MISSPELT = waiver("warns", "mylib:Flwaed")
SPARE_MEMBER = waiver("fails", more=', members = ["A", "B"]')
CASES = {
    "a misspelt subject": ('"warns"', MISSPELT, 0),
    "a misspelt subject, strict": ('"shared"', f"strict = true\n{MISSPELT}", 1),
    "a spare member": ('"fails"', SPARE_MEMBER, 0),
    "a spare member, strict": ('"fails"', f"strict = true\n{SPARE_MEMBER}", 1),
    "a warning, strict": ('"warns"', "strict = true", 1),
    "a stale waiver": ('"warns"', waiver("warns", "mylib:Big"), 1),
    "a waiver whose check cannot run here": ('"warns"', waiver("absent"), 0),
    "every check skips as it runs": ('"skips"', "", 2),
    "a named suite cannot run": ('"warns", "absent"', "", 2),
    "a named suite is for diff": ('"warns", "members"', "", 2),
    "a probe is shared between entries": ('"shared"', "", 0),
}


@pytest.fixture
def configure(project, plugin):
    plugin(PLUGIN)
    project.write("mylib.py", LIBRARY)
    subjects = ", ".join(f'{{target = "mylib:{name}"}}' for name in ("Big", "Small", "Flawed"))
    head = f"[tool.dtypegate]\npython = {project.python!r}\nsubject = [{subjects}]\n"
    return lambda suites, more: project.write(
        "pyproject.toml", f"{head}suites = [{suites}]\n{more}"
    )


@pytest.mark.parametrize(("suites", "more", "status"), CASES.values(), ids=CASES)
def test_the_command_and_pytest_agree(project, configure, run_pytest, suites, more, status):
    configure(suites, more)
    assert project.run("check").returncode == status
    done = run_pytest("--dtypegate")
    assert (done.returncode == 0) == (status == 0), done.text


def test_a_baseline_names_what_will_still_fail(project, configure):
    configure('"shared"', f"strict = true\n{MISSPELT}")
    done = project.run("init", "--baseline")
    assert (done.returncode, "mylib:Flwaed is not a subject" in done.stderr) == (2, True)


def test_a_conftest_may_take_our_tests_for_functions(project, configure, run_pytest):
    configure('"warns"', "")
    hook = "def pytest_runtest_setup(item):\n    assert 'gpu' not in item.fixturenames\n"
    project.write("conftest.py", hook)
    done = run_pytest("--dtypegate", "-p", "no:warnings", "--strict-markers")
    assert (done.returncode, set(done.outcomes.values())) == (0, {"passed"}), done.text
