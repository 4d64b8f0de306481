"""The tensor suite, the check of fakes, and the pickle checks of what a function returns."""

import io
import os
import subprocess
import sys
import tarfile
from importlib import metadata
from pathlib import Path

import pytest

from dtypegate.authoring import Context
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.suites import tensor
from dtypegate_suites.suites.tensor.steps import Step
from dtypegate_suites.suites.tensor.twins import Setup, Twins

ROOT = Path(__file__).parents[3]
CASES = ROOT.parent / "shared" / "cases" / "reports"
CHECKS = [check.id for check in tensor.SUITE.checks]
QUICK = [check for check in CHECKS if check not in ("tensor.sequences", "tensor.collectives")]


@pytest.fixture
def faults(run, load):
    def faults(target, *checks):
        found = [finding for check in checks for finding in run(check, load(target))]
        return [finding for finding in found if finding.status != "pass"]

    return faults


def steps_by_cause(findings):
    found = {}
    for finding in findings:
        found.setdefault(finding.cause.partition(":")[0], set()).update(finding.members)
    return found


def test_a_sound_subclass_passes_and_what_raises_is_noted(run, load, faults):
    assert faults("toy_tensors:rows()", *CHECKS) == []
    (note,) = run("tensor.views", load("toy_tensors:rows()"))
    assert "slice(columns)" in note.message
    assert "slice(rows)" not in note.message


def test_a_step_that_may_round_can_give_an_empty_tensor(load):
    setup = Setup(Quantizer(load("toy_tensors:rows()"), Context()))
    twins = Twins(setup)
    assert twins.run(Step("none", "{t}[:0]", may_round=True)) is None


@pytest.mark.parametrize("target", ["rows('after_a_norm')", "rounded"])
def test_other_sound_subclasses(faults, target):
    assert faults(f"toy_tensors:{target}", *QUICK) == []


def test_scales_may_be_kept_from_write_to_write(faults):
    assert faults("toy_tensors:rows('keeps_scales_that_fit')", *QUICK, "tensor.sequences") == []


@pytest.mark.parametrize(
    ("trait", "check", "cause", "step"),
    [
        ("clone_shares_scales", "copies", "shared-storage", "deepcopy"),
        ("clone_drops_scales", "copies", "unreadable", "clone"),
        ("detach_copies", "copies", "lost-write", "detach"),
        ("new_empty_is_plain", "copies", "lost-subclass", "new_empty"),
        ("slice_keeps_first_scales", "views", "wrong-values", "slice(rows)"),
        ("slice_copies", "views", "lost-write", "slice(step)"),
        ("ignores_mul", "writes", "lost-write", "mul_"),
        ("keeps_scales", "writes", "wrong-values", "add_"),
        ("truncates_writes", "writes", "wrong-values", "copy_"),
        ("wastes_a_bit_on_writes", "writes", "wrong-values", "copy_"),
        ("ignores_copy", "state_dict", "lost-write", "load_state_dict"),
        ("saves_half_scales", "state_dict", "wrong-values", "load_state_dict(assign)"),
        ("cast_narrows_scales", "module_cast", "narrowed-scale", "bfloat16(buffer)"),
    ],
)
def test_each_fault_is_named_and_has_a_repro(faults, repro_fails, trait, check, cause, step):
    (finding,) = faults(f"toy_tensors:rows({trait!r})", f"tensor.{check}")
    assert finding.status == ("warn" if cause == "lost-subclass" else "fail")
    assert step in steps_by_cause([finding])[cause]
    assert repro_fails(finding.repro)
    assert not repro_fails(finding.repro.replace(trait, ""))


def test_a_fault_of_two_steps_is_found_and_shrunk(faults, repro_fails):
    trait = "clone_forgets_the_offset"
    (finding,) = faults(f"toy_tensors:rows({trait!r})", *QUICK, "tensor.sequences")
    assert finding.cause == "wrong-values:sequence"
    assert finding.message.startswith("after `u = t[")
    assert ";" not in finding.message
    assert repro_fails(finding.repro)
    assert not repro_fails(finding.repro.replace(trait, ""))


def test_a_lost_collective(faults, repro_fails):
    (finding,) = faults("toy_tensors:rows('ignores_collectives')", "tensor.collectives")
    assert finding.cause == "lost-write:broadcast, all_reduce, all_reduce(async)"
    assert finding.message.startswith("on rank 1")
    assert repro_fails(finding.repro)
    assert not repro_fails(finding.repro.replace("ignores_collectives", ""))


def test_a_rank_that_dies_is_no_refusal(faults):
    found = faults("toy_tensors:rows('crashes_a_rank')", "tensor.collectives")
    assert steps_by_cause(found) == {"crash": {"broadcast", "all_reduce", "all_reduce(async)"}}
    assert "ends rank 1 with exit status 3" in found[0].message


def test_a_plain_result_is_skipped(faults):
    assert {each.status for each in faults("toy_objects:plain", *CHECKS)} == {"skip"}


@pytest.mark.parametrize(
    ("trait", "check", "cause"),
    [
        ("copy_shares_amax", "tensor.copies", "shared-storage"),
        ("saves_no_amax", "tensor.state_dict", "state-lost"),
        ("cast_narrows_amax", "tensor.module_cast", "narrowed-state"),
    ],
)
def test_modules(faults, repro_fails, trait, check, cause):
    assert faults("toy_tensors:Delayed()", check) == []
    finding, *_ = faults(f"toy_tensors:Delayed({trait!r})", check)
    assert (finding.status, finding.cause) == ("fail", cause)
    assert repro_fails(finding.repro)
    assert not repro_fails(finding.repro.replace(trait, ""))


def test_a_module_that_saves_nothing_until_it_is_used_is_cast(faults):
    assert faults("toy_tensors:SavesOnceUsed()", "tensor.module_cast") == []
    finding, *_ = faults("toy_tensors:SavesOnceUsed('cast_narrows_amax')", "tensor.module_cast")
    assert finding.cause == "narrowed-state"


def test_a_module_that_is_named_and_not_built(faults, repro_fails):
    finding, _ = faults("toy_tensors:NARROWING", "tensor.state_dict", "tensor.module_cast")
    assert finding.cause == "narrowed-state"
    assert repro_fails(finding.repro)


@pytest.mark.parametrize(
    ("arguments", "status", "cause", "words"),
    [
        ("'input_strides'", "fail", "fake-strides", "transposed view"),
        ("'input_dtype'", "fail", "fake-dtype", "output 1 the dtype torch.bfloat16"),
        ("'input_dtype', True", "fail", "fake-dtype", "output 1"),
        ("'whole_blocks'", "fail", "fake-shape", "(128, 270)"),
        ("'reads_data'", "fail", "fake-raises", "raises"),
        ("'none'", "warn", "no-fake", "has no fake"),
    ],
)
def test_fakes(faults, repro_fails, arguments, status, cause, words):
    name = arguments.split("'")[1]
    (finding,) = faults(f"toy_tensors:op({arguments})", "compile.quantizer_fakes")
    assert (finding.status, finding.cause) == (status, f"{cause}:toy::{name}")
    assert f"toy::{name}" in finding.message
    assert words in finding.message
    assert repro_fails(finding.repro)
    assert not repro_fails(finding.repro.replace(f"({name!r}", "('sound'"))


def test_sound_fakes(faults):
    for name in ("sound", "other_stride_of_size_one"):
        assert faults(f"toy_tensors:op({name!r})", "compile.quantizer_fakes") == []
    assert [f.status for f in faults("toy_objects:plain", "compile.quantizer_fakes")] == ["skip"]


def test_what_a_function_returns_is_pickled(faults, repro_fails, monkeypatch):
    def here(context, function, hash_seed, **arguments):
        return function(**arguments)

    monkeypatch.setattr("dtypegate.authoring.Context.in_fresh_interpreter", here)
    checks = "pickle.quantized_tensor", "pickle.quantizer_weights_only"
    assert faults("toy_tensors:rows()", *checks) == []
    lossy = faults("toy_tensors:rows('saves_half_scales')", *checks)
    assert [each.cause for each in lossy] == ["copy-changes-bytes", "loads-other-bytes"]
    assert repro_fails(lossy[0].repro)
    assert [each.status for each in faults("toy_tensors:unsaveable", *checks)] == ["warn"] * 2
    assert [each.status for each in faults("toy_objects:plain", *checks)] == ["skip"] * 2


@pytest.mark.skipif(not CASES.exists(), reason="needs ../shared")
@pytest.mark.parametrize(
    ("case", "target", "check", "status", "cause", "step"),
    [
        ("state_dict_loses_scales", "Quantizer()", "tensor.state_dict", "fail", "wrong-values", ""),
        ("in_place_op_stale", "Quantizer()", "tensor.writes", "fail", "wrong-values", "add_"),
        ("module_cast_narrows_state", "Quantizer()", "tensor.module_cast", "fail", "narrowed", ""),
        ("new_empty_drops_subclass", "Quantizer()", "tensor.copies", "warn", "lost", "new_empty"),
        ("fake_copies_input_strides", "quantize", "compile.quantizer_fakes", "fail", "fake", ""),
        ("fake_has_other_strides", "quantize", "compile.quantizer_fakes", "fail", "fake", ""),
    ],
)
def test_reported_faults(faults, monkeypatch, case, target, check, status, cause, step):
    monkeypatch.syspath_prepend(CASES)

    def statuses(module):
        found = faults(f"{case}.{module}:{target}", check)
        return {f.status for f in found if f.cause.startswith(cause) and step in f.cause}

    assert (statuses("faulty"), statuses("sound")) == ({status}, set())


def test_torchaos_tensors(faults, repro_fails):
    pytest.importorskip("torchao")
    if metadata.version("torchao") != "0.18.0":
        pytest.skip("the faults are those of torchao 0.18.0")
    adapters = "dtypegate_suites.profiles.torchao_adapters"
    assert faults(f"{adapters}:int4_subclass(32)", *QUICK) == []
    (shared,) = faults(f"{adapters}:subclass('Float8Tensor', 'PerRow')", *QUICK)
    assert shared.cause == "shared-storage:to(copy)"
    assert repro_fails(shared.repro)


ON_THE_RELEASE = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("refquant", sys.argv[1] + "/__init__.py")
sys.meta_path.sort(key=lambda finder: "editable" in repr(finder).lower())
spec.submodule_search_locations.append(sys.argv[2])
sys.modules["refquant"] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
from dtypegate.authoring import Context, SubjectSpec, subject_named
from dtypegate_suites.suites.tensor import checks
subject = SubjectSpec(target="refquant:MXQuantizer(DType.kFloat8E4M3)", name="old")
for check in (checks.writes, checks.collectives):
    print(*(f.cause for f in check.run(subject_named(subject.to_json(), "old"), Context())))
"""


def test_it_finds_the_writes_that_the_first_release_loses(tmp_path):
    from refquant import native

    git = subprocess.run(
        ["git", "archive", "0b387a8", "impl/refquant"], cwd=ROOT, capture_output=True
    )
    if git.returncode:
        pytest.skip("needs the git history")
    with tarfile.open(fileobj=io.BytesIO(git.stdout)) as archive:
        archive.extractall(tmp_path, filter="data")
    folders = tmp_path / "impl" / "refquant", Path(native.__file__).parent
    # It runs on today's native module, so its enum needs the members that were added since.
    source, last = folders[0] / "dtype.py", "    kFloat6E3M2 = 12\n"
    added = list(native.DType.__members__.items())[13:]
    lines = "".join(f"    {name} = {int(member)}\n" for name, member in added)
    source.write_text(source.read_text().replace(last, last + lines))
    writes, collectives = subprocess.check_output(
        [sys.executable, "-c", ON_THE_RELEASE, *map(os.fspath, folders)], text=True
    ).splitlines()
    assert writes == "lost-write:fill_diagonal_"
    assert collectives.startswith("lost-write:broadcast, all_reduce")
