import pytest

from dtypegate.reports.digest import entries
from dtypegate_suites.suites import numba
from dtypegate_suites.suites.compile import enums


@pytest.fixture(scope="module")
def compiled(run):
    if pytest.importorskip("torch").__version__ < (2, 13):
        pytest.skip(
            "before torch 2.13, Dynamo does not trace the methods that these subjects break"
        )
    return run("uncompilable", "sound:Plain", "sound:Slotted", "torch:dtype", suites=["compile"])


@pytest.fixture(scope="module")
def jitted(run):
    pytest.importorskip("numba")
    return run("unjittable", "sound:Plain", suites=["numba"])


@pytest.mark.parametrize(
    "check", ["argument", "global", "class_attribute", "attribute", "comparison"]
)
def test_a_break_in_a_main_form_fails(compiled, check):
    results = compiled.of("uncompilable:Opaque", f"compile.{check}", "fail")
    assert "breaks the graph" in results[0].message
    assert results[0].upstream is None


def test_a_graph_break_has_dynamos_reason_and_a_repro_that_a_fix_turns_green(
    compiled, exit_status, mended
):
    (result,) = compiled.of("uncompilable:Opaque", "compile.argument")
    assert any(culprit in result.sides["Dynamo"] for culprit in ("Opaque", "crc32"))
    assert exit_status(result.repro) != 0
    assert exit_status(result.repro, path=mended) == 0


def test_a_wrong_result_fails_with_both_sides(compiled):
    (result,) = compiled.of("uncompilable:TwoFaced", "compile.argument", "fail")
    assert result.sides == {"eager": "tensor([2.])", "compiled": "tensor([1.])"}


def test_a_member_behind_a_property_gets_a_remedy_that_works(compiled, exit_status):
    if not pytest.importorskip("torch").__version__.startswith("2.13"):
        pytest.skip("the fault is pinned for torch 2.13")
    wrong = [r for r in compiled.results if (r.check, r.status) == ("compile.global", "fail")]
    by_subject = {name: entry for entry in entries(wrong) for name in entry.subjects}
    entry = by_subject["uncompilable:Redirected"]
    assert entry.subjects == ["uncompilable:Redirected"]
    assert entry.example.cause == "wrong-result"
    assert '`Kind["NAME"]`' in entry.remedy
    assert "remedy" not in entry.facts
    assert exit_status(entry.example.repro.replace("Redirected.value", 'Redirected["value"]')) == 0
    assert "`__eq__`" in by_subject["uncompilable:RedirectedAndTwoFaced"].remedy


def test_runaway_recompiles_fail(compiled, exit_status):
    (result,) = compiled.of("uncompilable:Counting", "compile.argument", "fail")
    assert "recompiles" in result.message
    assert exit_status(result.repro) != 0


def test_a_form_that_did_not_run_is_only_skipped(compiled):
    assert [each.status for each in compiled.of("torch:dtype", "compile.value")] == ["skip"]


def test_a_lost_guard_is_not_blamed_on_a_type_without_operators(compiled):
    assert not compiled.failing("sound:Slotted")


def test_a_plain_enum_is_never_blamed_for_torch(compiled):
    for result in compiled.of("sound:Plain"):
        assert result.status == "pass" or (result.status, result.upstream) == ("warn", "torch")


def test_the_stale_guard_of_torch_is_found(compiled):
    torch = pytest.importorskip("torch")
    if not torch.__version__.startswith("2.13"):
        pytest.skip("the fault is pinned for torch 2.13")
    (result,) = compiled.of("sound:Plain", "compile.table_key")
    assert (result.status, result.upstream) == ("warn", "torch")
    assert "stale" in result.message


@pytest.mark.parametrize("check", [check.id for check in enums.CHECKS])
def test_every_compile_check_has_a_subject_that_trips_it(compiled, check):
    own = [each for each in compiled.results if each.check == check and not each.upstream]
    assert any(each.status in ("fail", "warn") for each in own)


@pytest.mark.parametrize("check", [check.id for check in numba.SUITE.checks])
def test_every_numba_check_has_a_subject_that_trips_it_and_one_that_does_not(jitted, check):
    assert any(each.check == check and each.status == "fail" for each in jitted.results)
    assert jitted.of("sound:Plain", check, "pass")


def test_a_type_that_numba_does_not_know_is_one_entry(jitted):
    (entry,) = entries(jitted.of("unjittable:Light", status="fail"))
    assert len(entry.checks) > 1
    assert "does not know the type" in entry.example.message
    assert "Error" in entry.facts["Numba"]


def test_numba_is_held_to_pythons_values(jitted, exit_status, mended):
    (result,) = jitted.of("unjittable:Saturating", "numba.arithmetic", "fail")
    assert result.sides == {"Python": "(1, 2, True)", "Numba": "(2, 2, True)"}
    assert exit_status(result.repro) != 0
    assert exit_status(result.repro, path=mended) == 0


def test_a_numba_that_compiles_nothing_is_at_fault_itself(run, tmp_path):
    (tmp_path / "numba.py").write_text(
        "def njit(function):\n"
        "    def refuse(*arguments):\n"
        "        raise RuntimeError('no backend')\n"
        "    return refuse\n"
    )
    checked = run("http:HTTPStatus", path=tmp_path, suites=["numba"])
    assert {(each.status, each.upstream) for each in checked.results} == {("warn", "numba")}


def test_look_alikes_neither_hide_a_fault_nor_take_the_blame(run, tmp_path):
    pytest.importorskip("numba")
    (tmp_path / "alike.py").write_text(
        "import enum\n"
        "class Base(enum.Enum):\n"
        "    def __eq__(self, other):\n"
        "        if self.name == 'ODD' and isinstance(other, complex):\n"
        "            raise TypeError\n"
        "        return self is other\n"
        "    __hash__ = enum.Enum.__hash__\n"
        "Large, Faulty = Base('Large', 'A B C'), Base('Faulty', 'A ODD')\n"
        "Ragged = enum.Enum('Ragged', {'A': (1,), 'B': (1, 2), 'C': (3,)})\n"
        "Regular = enum.Enum('Regular', {'A': (1,), 'B': (2,)})\n"
    )
    checked = run("alike", path=tmp_path, suites=["equality", "numba"], jobs=1)
    assert "equality.generated" in checked.failing("alike:Faulty") - checked.failing("alike:Large")
    assert "numba.value" in checked.failing("alike:Ragged") - checked.failing("alike:Regular")
    assert not any(each.shared_with for each in checked.results if each.status == "fail")


def test_every_compile_fault_has_an_id(compiled, malformed_causes):
    assert not malformed_causes(compiled.results)


def test_a_released_compile_waiver_covers_its_fault_alone(compiled, mismatched_waivers):
    if not pytest.importorskip("torch").__version__.startswith("2.13"):
        pytest.skip("the released causes are those under torch 2.13")
    assert not mismatched_waivers("compile", compiled.results)


def test_every_numba_fault_has_an_id(jitted, malformed_causes):
    assert not malformed_causes(jitted.results)


def test_a_released_numba_waiver_covers_its_fault_alone(jitted, mismatched_waivers):
    assert not mismatched_waivers("numba", jitted.results)


SWITCHED_OFF = {
    "compile": "import torch._dynamo\ntorch._dynamo.config.disable = True",
    "numba": "import numba\nnumba.config.DISABLE_JIT = 1",
}


@pytest.mark.parametrize("suite", SWITCHED_OFF)
def test_a_compiler_that_a_subject_switches_off_is_an_error(run, tmp_path, suite):
    pytest.importorskip({"compile": "torch"}.get(suite, suite))
    (tmp_path / "off.py").write_text(
        f"import enum\n{SWITCHED_OFF[suite]}\nKind = enum.IntEnum('Kind', 'A B')"
    )
    results = run("off:Kind", path=tmp_path, suites=[suite], jobs=1).results
    assert {(each.status, "compiles nothing" in each.message) for each in results} == {
        ("error", True)
    }


def test_a_coverage_jobs_switches_change_no_verdict(run, compiled, jitted, monkeypatch):
    for name in ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE", "NUMBA_DISABLE_JIT"):
        monkeypatch.setenv(name, "1")
    broken, saturating = "uncompilable:TwoFaced", "unjittable:Saturating"
    assert run(broken, suites=["compile"], jobs=1).failing(broken) == compiled.failing(broken)
    assert run(saturating, suites=["numba"], jobs=1).failing(saturating) == {"numba.arithmetic"}
    assert jitted.failing(saturating) == {"numba.arithmetic"}
