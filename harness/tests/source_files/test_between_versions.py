"""`diff` on a target that is a file: each version's own copy is read, and nothing is built."""

import json
import subprocess
import sys

import pytest

PROJECT = '[build-system]\nrequires = []\nbuild-backend = "needs_a_gpu"\n[project]\nname = "lib"\n'
SOURCE = "import enum, native\nclass Kind(enum.IntEnum):\n"


@pytest.mark.parametrize(
    ("old", "new", "status", "faults"),
    [
        ("A = 0; B = 1", "A = 0; B = 1; C = 2", 0, []),
        ("A = 0; B = 1", "A = 0; C = 1; B = 2", 1, ["members.renumbered"]),
        ("A = 0; B = 1", "A = 0; B = native.number()", 2, ["members.renumbered"]),
        ("A = 0", None, 1, ["members.types"]),
        (None, "A = 0", 0, []),
    ],
)
def test_diff(tmp_path, old, new, status, faults):
    for side, members in (("old", old), ("new", new)):
        (tmp_path / side).mkdir()
        (tmp_path / side / "pyproject.toml").write_text(PROJECT)
        if members:
            (tmp_path / side / "kinds.py").write_text(f"{SOURCE}    {members}\n")
    command = [sys.executable, "-m", "dtypegate", "diff", "../old", ".", "kinds.py:Kind"]
    run = subprocess.run([*command, "--format=json"], cwd=tmp_path / "new", capture_output=True)
    assert run.returncode == status, run.stderr + run.stdout
    results = json.loads(run.stdout)["results"]
    assert [each["check"] for each in results if each["status"] in ("fail", "error")] == faults
    if faults == ["members.renumbered"] and status == 1:
        (fault,) = (each for each in results if each["status"] == "fail")
        assert (fault["file"], fault["line"]) == (str(tmp_path / "new/kinds.py"), 2)
