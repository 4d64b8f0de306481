import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest


@pytest.fixture
def run_pytest(project):
    """Run pytest in the project. `outcomes` holds each test's, by name, from its JUnit file."""

    def run(*arguments):
        # pytest-benchmark turns itself off if it thinks that it runs under xdist.
        outer = {key: value for key, value in os.environ.items() if "XDIST" not in key}
        junit = project.folder / "junit.xml"
        junit.unlink(missing_ok=True)
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-p", "dtypegate", f"--junitxml={junit}", *arguments],
            # Other plugins take longer to load than these runs do.
            env={**outer, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""},
            capture_output=True,
            text=True,
        )
        done.text = done.stdout + done.stderr
        assert "INTERNALERROR" not in done.text
        cases = list(ElementTree.parse(junit).iter("testcase")) if junit.exists() else []
        done.outcomes = {case.get("name"): _outcome(case) for case in cases}
        assert len(done.outcomes) == len(cases)
        return done

    return run


def _outcome(case):
    if not len(case):
        return "passed"
    return "xfailed" if case[0].get("type") == "pytest.xfail" else case[0].tag
