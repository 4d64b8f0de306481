import json
import subprocess
import sys
import textwrap
import venv

import pytest

SOUND = """
import enum

class Kind(enum.IntEnum):
    BYTE, E4M3 = 0, 1
"""


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An interpreter with no package at all, where runs are quick because torch is absent."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return str(folder / "bin" / "python")


class Project:
    """A user's folder, and the command run inside it."""

    def __init__(self, folder, python):
        self.folder, self.python = folder, python
        self.write("mylib.py", SOUND)

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def command(self, *arguments):
        is_check = arguments[0] == "check" and "--python" not in arguments
        python = ["--python", self.python] if is_check else []
        return [sys.executable, "-m", "dtypegate", *arguments, *python]

    def run(self, *arguments, **options):
        done = subprocess.run(
            self.command(*arguments), cwd=self.folder, capture_output=True, text=True, **options
        )
        done.text = done.stdout + done.stderr
        assert "Traceback" not in done.text
        assert "internal error" not in done.text
        return done

    def results(self, *arguments):
        done = self.run("check", *arguments, "--format", "json")
        return done.returncode, json.loads(done.stdout)["results"]


@pytest.fixture
def project(tmp_path, bare_python, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, bare_python)
