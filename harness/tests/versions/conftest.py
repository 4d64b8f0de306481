import json
import subprocess
import zipfile

import pytest


class Workshop:
    """A user's folder with a git repository, and a local index of wheels beside it."""

    def __init__(self, project, index):
        self.project, self.index = project, index
        self.write = project.write

    @staticmethod
    def enum(names, more=""):
        return (
            f"import enum\nKind = enum.IntEnum('Kind', {names!r}, module=__name__, start=0)\n"
            f"Kind.__reduce_ex__ = lambda self, protocol: (Kind, (self.value,))\n{more}\n"
        )

    def run(self, *arguments, **options):
        return self.project.run(*arguments, "--python", self.project.python, **options)

    def report(self, *arguments):
        done = self.run(*arguments, "--format", "json")
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    def faults(self, *arguments):
        """The exit status, and the status of each check that did not pass or skip."""
        status, report = self.report(*arguments)
        found = [each for each in report["results"] if each["status"] not in ("pass", "skip")]
        return status, {each["check"]: each["status"] for each in found}

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", "-C", self.project.folder, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files):
        for name, text in files.items():
            self.write(name, text)
        self.git("init", "--quiet")
        self.git("add", *files)
        self.git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "-m", "A change")
        return self.git("rev-parse", "HEAD")

    def release(self, name, version, files, requires=()):
        wheel = self.index / f"{name}-{version}-py3-none-any.whl"
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
        info = {
            "METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires)]),
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        }
        files = files | {f"{name}-{version}.dist-info/{key}": text for key, text in info.items()}
        record = f"{name}-{version}.dist-info/RECORD"
        files[record] = "".join(f"{path},,\n" for path in (*files, record))
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        return wheel


@pytest.fixture
def shop(project, tmp_path_factory, monkeypatch):
    """Nothing here reaches the network, or the user's own caches."""
    pytest.importorskip("uv")
    home = tmp_path_factory.mktemp("with space")
    index = tmp_path_factory.mktemp("index")
    monkeypatch.setenv("DTYPEGATE_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(home / "uv"))
    monkeypatch.setenv("UV_FIND_LINKS", str(index))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    (project.folder / "mylib.py").unlink()
    return Workshop(project, index)
