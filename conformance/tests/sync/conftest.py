import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import dtypegate


class Library:
    """A folder of subjects, checked in one run."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.results = []

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text))

    def check(self, subjects):
        """`subjects` holds the config keys of each subject, by the name to give it."""
        lines = []
        for name, keys in subjects.items():
            lines.append("[[tool.dtypegate.subject]]")
            for key, value in {"name": name, **keys}.items():
                if isinstance(value, dict):
                    lines += [f"{key}.{k} = {json.dumps(v)}" for k, v in value.items()]
                else:
                    lines.append(f"{key} = {json.dumps(value)}")
        self.write("gate.toml", "\n".join(lines))
        self.results = dtypegate.check(config=self.folder / "gate.toml", suites=["sync"], jobs=1)
        return self

    def faults(self, subject):
        """Each result that is no pass and no skip, as "status check members"."""
        own = [result for result in self.results if result.subject == subject]
        assert any(result.status != "skip" for result in own), own
        return sorted(
            " ".join([result.status, result.check, *result.members])
            for result in own
            if result.status not in ("pass", "skip")
        )

    def gravest(self, subject):
        own = (result for result in self.results if result.subject == subject)
        return min(own, key=lambda result: list(type(result.status)).index(result.status))

    def exit_status(self, repro, edit=None):
        """Run a repro, perhaps with one (file, old, new) replacement in force."""
        assert "dtypegate" not in repro.replace(str(self.folder), "")
        path = self.folder / (edit[0] if edit else "gate.toml")
        before = path.read_text()
        if edit:
            assert edit[1] in before
            path.write_text(before.replace(*edit[1:]))
        try:
            run = subprocess.run([sys.executable, "-B", "-S", "-c", repro], capture_output=True)
        finally:
            path.write_text(before)
        assert not any(
            slip in run.stderr for slip in (b"SyntaxError", b"NameError", b"ImportError")
        )
        return run.returncode


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("my lib"))


@pytest.fixture(scope="module")
def compiler():
    if not shutil.which(os.environ.get("CXX", "c++")):
        pytest.skip("no C++ compiler")
