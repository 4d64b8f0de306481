import os
import subprocess
import sys
from pathlib import Path

import pytest

import dtypegate

SUBJECTS = Path(__file__).with_name("subjects")


class Run:
    """The results of one run, for many tests to look into."""

    def __init__(self, *targets, path=SUBJECTS, **options):
        self.results = dtypegate.check(*targets, path=path, **options)

    def of(self, subject, check=None, status=None):
        found = [each for each in self.results if each.subject == subject]
        assert found, f"{subject} was not checked"
        return [r for r in found if check in (None, r.check) and status in (None, r.status)]

    def failing(self, subject):
        return {r.check for r in self.of(subject) if r.status in ("fail", "error")}


@pytest.fixture(scope="session")
def run():
    return Run


@pytest.fixture(scope="session")
def exit_status():
    """Run a repro as a user would."""

    def run_program(program, *, path=None):
        assert "dtypegate" not in program.replace(str(SUBJECTS), "")
        env = {**os.environ, "PYTHONPATH": str(path)} if path else None
        done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, env=env)
        for typo in (b"NameError", b"SyntaxError", b"ImportError", b"ModuleNotFoundError"):
            assert typo not in done.stderr.strip().rpartition(b"\n")[2], done.stderr.decode()
        return done.returncode

    return run_program


@pytest.fixture(scope="session")
def mended(tmp_path_factory):
    """A folder that shadows the broken subjects with sound enums of the same names."""
    folder = tmp_path_factory.mktemp("mended")
    source = """
import enum

def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    names = "A B C NARROW WIDE E4M3 E5M2 HALF BYTE FLOAT16 E2M1 E8M0"
    globals()[name] = enum.IntEnum(name, names, module=__name__, start=0)
    return globals()[name]
"""
    for module in SUBJECTS.glob("un*.py"):
        (folder / module.name).write_text(source)
    return folder
