"""Where GitHub annotations point, for subjects that are imported."""

import pytest

import dtypegate
from dtypegate.model.results import Report, Result, Status
from dtypegate.reports import github

SOURCE = """\
import enum

Native = enum.IntEnum("Native", "A B")


class Kind(enum.IntEnum):
    A = 1
    B = 3
"""


@pytest.fixture
def repository(tmp_path, monkeypatch):
    for folder in (".git", "src"):
        (tmp_path / folder).mkdir()
    (tmp_path / "src" / "kinds.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path / "src")
    return tmp_path


def test_a_members_line_from_the_repositorys_root(repository):
    results = dtypegate.check("kinds:Kind", mirror="kinds:Native", suites=["sync"], jobs=1)
    assert "::error file=src/kinds.py,line=8,title=" in github.render(Report("check", results, {}))


@pytest.mark.parametrize(
    ("file", "shown"),
    [("/env/site-packages/kinds.py", "src/kinds.py"), ("/a,b::c\n.py", "/a%2Cb%3A%3Ac\\n.py")],
)
def test_a_file_elsewhere(repository, file, shown):
    result = Result(check="a.b", suite="a", subject="s", status=Status.FAIL, file=file, line=3)
    assert f"::error file={shown},line=3,title=" in github.render(Report("check", [result], {}))
