"""A baseline waives the values and names that it saw, and nothing that comes after them."""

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


def test_a_baseline_holds_for_each_member_by_itself(tmp_path):
    native = dict(zip("ABCDEFGHIJK", range(11), strict=True))

    def faults(ours, theirs=native):
        enums = f"Kind = IntEnum('Kind', {ours})\nNative = IntEnum('Native', {theirs})\n"
        (tmp_path / "tags.py").write_text(f"from enum import IntEnum\n{enums}")
        results = dtypegate.check(config=tmp_path / "pyproject.toml", jobs=1)
        found = (r for r in results if r.status not in ("pass", "skip"))
        return {(r.check.partition(".")[2], r.status, "".join(r.members)) for r in found}

    (tmp_path / "pyproject.toml").write_text(CONFIG)
    assert faults({"A": 20, "B": 21}) == {("values", "fail", "AB"), ("names", "fail", "CDEFGHIJK")}
    command = [sys.executable, "-B", "-m", "dtypegate", "init", "--baseline"]
    subprocess.run(command, cwd=tmp_path, check=True)

    assert faults({"A": 0, "B": 21, "C": 2}) == {
        ("values", "waived", "B"),
        ("names", "waived", "DEFGHIJK"),
        ("stale_waiver", "warn", ""),
    }
    assert faults({"A": 20, "B": 22}, {**native, "L": 11}) == {
        ("values", "waived", "A"),
        ("values", "fail", "B"),
        ("names", "waived", "CDEFGHIJK"),
        ("names", "fail", "L"),
        ("stale_waiver", "warn", ""),
    }
