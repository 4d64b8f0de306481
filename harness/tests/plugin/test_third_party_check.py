import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples" / "custom-check"


def install(site):
    """Lay the example out as an installer would, from what its pyproject.toml declares."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    (info := site / "dtypegate_wire-0.1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, points),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    shutil.copy(EXAMPLE / "dtypegate_wire.py", site)


def test_the_example_check_runs_like_ours(project, run_pytest, monkeypatch):
    install(project.folder / "site")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"), prepend=os.pathsep)

    status, (sound, broken) = project.results("mylib:Kind", "http:HTTPStatus", "--suite", "wire")
    assert (status, sound["status"], broken["status"]) == (1, "pass", "fail")
    assert "NOT_FOUND" in broken["members"]
    assert "OK" not in broken["members"]
    repro = subprocess.run([sys.executable, "-c", broken["repro"]], capture_output=True, text=True)
    assert "AssertionError" in repro.stderr

    project.write(
        "pyproject.toml",
        """
        [tool.dtypegate]
        suites = ["wire"]
        subject = [{target = "http:HTTPStatus", options = {wire_bits = 16}}]
        """,
    )
    done = run_pytest("--dtypegate", "-m", "wire")
    assert done.outcomes == {"wire.fits[http:HTTPStatus]": "passed"}
