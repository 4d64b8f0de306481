"""A baseline of one wrong value waives that value, and nothing that comes after it."""

import subprocess
import sys

import pytest

import dtypegate

CONFIG = """
[tool.dtypegate]
path = ["."]
suites = ["sync"]
subject = [{ target = "tags:Kind", mirror = "tags:Native" }]
"""


def write(folder, **values):
    native = {"A": 0, "B": 1, "C": 2}
    (folder / "tags.py").write_text(
        "from enum import IntEnum\n"
        f"Native = IntEnum('Native', {native})\n"
        f"Kind = IntEnum('Kind', {native | values})\n"
    )


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    write(folder, B=7)
    (folder / "pyproject.toml").write_text(CONFIG)
    subprocess.run(
        [sys.executable, "-B", "-m", "dtypegate", "init", "--baseline"], cwd=folder, check=True
    )
    return (folder / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"B": 7}, {"waived": ("B",)}),
        ({"B": 8}, {"fail": ("B",)}),
        ({"C": 7}, {"fail": ("C",)}),
        ({"B": 7, "C": 8}, {"waived": ("B",), "fail": ("C",)}),
    ],
)
def test_only_the_same_wrong_value_is_waived(config, tmp_path, values, expected):
    write(tmp_path, **values)
    (tmp_path / "pyproject.toml").write_text(config)
    results = dtypegate.check(config=tmp_path / "pyproject.toml", jobs=1)
    assert {r.status: r.members for r in results if r.check == "sync.values"} == expected
