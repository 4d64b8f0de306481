"""Whole packages between versions: lost modules, and values that are no promise."""

import pytest

KIND = "import enum\nKind = enum.IntEnum('Kind', {!r}, module=__name__)\n"
BY_VALUE = "Kind.__reduce_ex__ = lambda self, protocol: (Kind, (self.value,))\n"
OFFERS = "from pkg.kinds import Kind\n__all__ = ['Kind']\n"
# Release 0.10.0 imports a package that it does not require.
GGUF = {"unstable_values": ["*"], "with_": ["sentencepiece"]}


def faults(results):
    return {(r.check, r.subject, *r.members) for r in results if r.status in ("fail", "error")}


@pytest.mark.parametrize("from_snapshot", [False, True])
def test_a_removed_module_fails_if_it_offered_a_type(versions, from_snapshot):
    table = versions()
    for folder in (table.old, table.new):
        (folder / "pkg").mkdir()
    table.write("pkg/__init__", "", "")
    table.write("pkg/kinds", KIND.format("A B"), KIND.format("A B"))
    table.write("pkg/emptied", OFFERS, "")
    table.write("pkg/quiet", OFFERS, "from pkg.kinds import Kind")
    (table.old / "pkg/legacy.py").write_text(OFFERS)
    (table.old / "pkg/ops.py").write_text("from pkg.kinds import Kind")
    (table.old / "pkg/modes.py").write_text(KIND.format("X Y"))
    if from_snapshot:
        table.record("pkg", suites=["members"])
    results = table.diff("pkg", suites=["members"], old=from_snapshot and table.snapshot)
    lost = ("emptied", "legacy", "modes")
    assert faults(results) == {("members.types", f"pkg.{name}:Kind") for name in lost}


@pytest.mark.parametrize(
    ("unstable", "moved"), [([], ["B", "C"]), (["Kind.C"], ["B"]), (["Kind"], [])]
)
def test_unstable_values_may_move_but_not_go(versions, unstable, moved):
    table = versions()
    table.write("lib", KIND.format("A B C") + BY_VALUE, KIND.format("X Y B C") + BY_VALUE)
    checks = ["members.renumbered", "members.removed", "members.renamed", "pickle.old_pickles"]
    results = table.compare(checks, "lib", unstable_values=unstable)
    failing = {(each[0], name) for each in faults(results) for name in each[2:]}
    lost = ("members.removed" if unstable == ["Kind"] else "members.renamed", "A")
    assert failing == {lost} | {(c, name) for c in (checks[0], checks[3]) for name in moved}


@pytest.mark.registry
@pytest.mark.parametrize(
    ("releases", "target", "options", "expected"),
    [
        ("duckdb 1.4.1 2.0.1", "duckdb", {}, {"duckdb.typing", "duckdb.functional"}),
        ("onnx 1.17.0 1.24.0", "onnx:Version", {"unstable_values": ["IR_VERSION"]}, set()),
        ("gguf 0.10.0 0.19.0", "gguf:MODEL_ARCH", GGUF, set()),
    ],
)
def test_published_releases(versions, tmp_path, monkeypatch, releases, target, options, expected):
    pytest.importorskip("uv")
    monkeypatch.setenv("DTYPEGATE_CACHE_DIR", str(tmp_path))
    name, old, new = releases.split()
    sides = {"old": f"{name}=={old}", "new": f"{name}=={new}"}
    results = versions().diff(target, suites=["members"], **sides, **options)
    checks = ("members.types", "members.renumbered", "run.load")
    lost = {subject for check, subject, *_ in faults(results) if check in checks}
    assert {subject.partition(":")[0] for subject in lost} == expected
