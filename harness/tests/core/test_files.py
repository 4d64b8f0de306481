"""Output files: refused before the run, or else written."""

import errno
import os
import socket
import sys
from pathlib import Path

import pytest

from dtypegate import UsageError
from dtypegate.files import require_writable, write_atomically

needs_proc = pytest.mark.skipif(not Path("/proc/self").is_dir(), reason="needs /proc")


@needs_proc
@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "slow", "-o", "/proc/report.txt"],
        [
            "history",
            f"python:{sys.executable}",
            "--stmt",
            "import slow",
            "--results",
            "/proc/results",
        ],
    ],
)
def test_a_place_that_not_even_root_can_write_is_refused_before_the_run(project, arguments):
    project.write("slow.py", f"open({str(project.folder / 'imported')!r}, 'w')")
    done = project.run(*arguments)
    assert done.returncode == 2
    assert "/proc/re" in done.stderr
    assert not (project.folder / "imported").exists()


@needs_proc
def test_a_writable_file_that_cannot_be_replaced_is_refused():
    with pytest.raises(UsageError, match="cannot write"):
        require_writable(Path("/proc/self/comm"))


@pytest.mark.parametrize("name", ["x" * 300, "loop", "socket", "file/report.txt"])
def test_names_that_cannot_be_files_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("loop").symlink_to("loop")
    Path("file").touch()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    with pytest.raises(UsageError, match="cannot write"):
        require_writable(Path(name))


def test_asking_touches_nothing(tmp_path):
    (old := tmp_path / "old.json").write_text("kept")
    os.mkfifo(pipe := tmp_path / "pipe")  # opening it would block
    before = old.stat()
    for path in (old, pipe, tmp_path / "new.json"):
        require_writable(path)
    assert (old.stat(), old.read_text()) == (before, "kept")
    assert set(tmp_path.iterdir()) == {old, pipe}


def test_the_longest_name_is_accepted_and_written(tmp_path):
    require_writable(path := tmp_path / ("x" * os.pathconf(tmp_path, "PC_NAME_MAX")))
    write_atomically(path, "report")
    assert path.read_text() == "report"


def test_a_file_that_is_mounted_into_a_container_is_written_in_place(tmp_path, monkeypatch):
    def busy(draft, target):
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))

    (path := tmp_path / "report.txt").write_text("old")
    monkeypatch.setattr(Path, "replace", busy)
    write_atomically(path, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["new"]
