"""Outside specimens, each with one fault or none. They are not part of the repository."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[4] / "shared" / "specimens"
EXPECTED = json.loads((FOLDER / "expected.json").read_text()) if FOLDER.is_dir() else {}


@pytest.fixture(scope="module")
def checked(run, tmp_path_factory):
    pytest.importorskip("numba")
    config = tmp_path_factory.mktemp("config") / "gate.toml"
    config.write_text(
        "".join(
            f'[[tool.dtypegate.subject]]\ntarget = "{name}:Kind"\n'
            + (f'mirror = "{name}:Native"\n' if verdict["suite"] == "sync" else "")
            for name, verdict in EXPECTED.items()
        )
    )
    return run(
        config=config, path=FOLDER, suites=["sync", "equality", "pickle", "compile", "numba"]
    )


@pytest.mark.skipif(not EXPECTED, reason="the specimens are not beside this checkout")
@pytest.mark.parametrize("name", EXPECTED or [None])
def test_a_specimen_fails_its_own_suite_and_no_other(checked, name, exit_status):
    failing = {check.partition(".")[0] for check in checked.failing(f"{name}:Kind")}
    expected = {EXPECTED[name]["suite"]} - {None}
    if pytest.importorskip("torch").__version__ < (2, 13) and "compile" in failing - expected:
        # Older Dynamo mishandles more classes than the verdicts know of. The repro must prove it.
        fault = next(r for r in checked.of(f"{name}:Kind", status="fail") if r.suite == "compile")
        assert exit_status(fault.repro) != 0
        expected.add("compile")
    assert failing - set(EXPECTED[name]["also"]) == expected


@pytest.mark.skipif(not EXPECTED, reason="the specimens are not beside this checkout")
def test_every_fault_has_an_id(checked, malformed_causes):
    assert not malformed_causes(checked.results)


@pytest.mark.skipif(not EXPECTED, reason="the specimens are not beside this checkout")
def test_a_released_waiver_covers_its_fault_alone(checked, mismatched_waivers):
    if not pytest.importorskip("torch").__version__.startswith("2.13"):
        pytest.skip("the released causes are those under torch 2.13")
    assert not mismatched_waivers("specimens", checked.results)
