import sys
from types import SimpleNamespace

import pytest

from dtypegate import cli
from dtypegate.authoring import Operation
from dtypegate.commands.bench.listing import Listed
from dtypegate.dashboard.machine import describe_machine
from dtypegate.dashboard.points import Point, digest
from dtypegate.dashboard.sampling import Reading
from dtypegate.dashboard.store import Slot


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder: no config of any kind, and no git repository."""
    (path := tmp_path / "mon projét").mkdir()
    monkeypatch.chdir(path)
    monkeypatch.setenv("DTYPEGATE_CACHE_DIR", str(tmp_path / "cache"))
    return path


@pytest.fixture
def dtypegate(folder, monkeypatch, capsys):
    """The command, run in this process."""
    monkeypatch.setattr(cli, "unwind_on_signals", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dtypegate", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        out, err = capsys.readouterr()
        assert "internal error" not in err
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run


@pytest.fixture
def record(folder):
    """Stores a made-up timing for a release of `lib`, on a machine slowed by `drift`."""

    def store(release, seconds=1e-8, subject="lib:Kind", drift=1, machine="box", op="eq", **point):
        point = {"kind": "release", "label": release, "release": release, **point}
        slot = Slot(
            folder=folder / "results/history/lib",
            point=Point(commit=digest(point["label"]), **point),
            machine=describe_machine(machine),
            python="3.11",
            requirements={},
        )
        listed = Listed("overhead.eq", subject, Operation(op, "a == b"))
        slot.add({listed: Reading(drift * seconds, control=drift * 2e-8)}, ())

    return store
