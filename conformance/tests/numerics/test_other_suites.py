"""Quantizers through the equality, pickle and compile suites."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import dtypegate

SOUND = "Sound(Element.E4M3, negate=True)"
REFERENCE = "refquant:MXQuantizer(DType.kFloat8E4M3, backend='torch')"


@pytest.mark.parametrize(
    ("check", "name", "status", "words"),
    [
        ("equality.quantizer", "HashesByIdentity", "fail", "different hashes"),
        ("equality.quantizer", "TrustsTheOperand", "fail", "raises AttributeError"),
        ("equality.quantizer_settings", "IgnoresTheElement", "fail", "gives other bytes"),
        ("pickle.quantizer", "HoldsALock", "fail", "cannot pickle"),
        ("pickle.quantizer", "ForgetsAFlag", "fail", "does not equal the original"),
        ("pickle.quantized_tensor", "RoundsSavedScales", "fail", "changes the tensor's codes"),
        ("compile.quantizer_argument", "GoesStale", "fail", "a stale graph"),
    ],
)
def test_objects(run, load, repro_fails, check, name, status, words):
    assert run(check, load(f"toy_objects:{SOUND}")) == []
    (finding,) = run(check, load(f"toy_objects:{SOUND.replace('Sound', name)}"))
    assert finding.status == status
    assert words in finding.message
    assert repro_fails(finding.repro)
    assert not repro_fails(finding.repro.replace(name, "Sound"))


def test_tensor_subclasses(run, load):
    assert run("equality.quantized_tensor", load(REFERENCE)) == []
    subject = load("toy_objects:GivesUnhashableTensors(Element.E4M3)")
    (finding,) = run("equality.quantized_tensor", subject)
    assert finding.status == "warn"
    assert "unhashable" in finding.message


@pytest.mark.parametrize(
    ("check", "name", "status", "words"),
    [
        ("compile.quantizer_graph", "breaks_the_graph", "warn", "Data-dependent"),
        ("compile.quantizer_recompiles", "recompiles_by_rows", "fail", "every new row count"),
        ("compile.quantizer_bytes", "differs_when_compiled", "fail", "codes differ from eager"),
        ("compile.quantizer_bytes", "differs_for_compiled_views", "fail", "differ from eager"),
        ("compile.quantizer_bytes", "rounds_otherwise_when_compiled", "warn", "both are accurate"),
    ],
)
def test_functions_under_compile(run, load, repro_fails, check, name, status, words):
    assert run(check, load("toy_objects:plain", "auto")) == []
    (finding,) = run(check, load(f"toy_objects:{name}", "auto"))
    assert finding.status == status
    assert words in finding.message
    assert repro_fails(finding.repro)
    assert not repro_fails(finding.repro.replace(name, "plain"))


def test_an_error_inside_inductor_comes_with_its_reason(run, load, monkeypatch):
    def fail(*arguments, **options):
        raise OSError("no space left for the kernel")

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", fail)
    (finding,) = run("compile.quantizer_bytes", load("toy_objects:plain", "auto"))
    assert (finding.status, finding.cause) == ("warn", "raises:inductor")
    assert finding.message.endswith("raised: OSError: no space left for the kernel")


@pytest.mark.parametrize(
    ("check", "target", "keys"),
    [
        ("numerics.output", "toy_objects:hides_its_reason", {"recipe": "mxfp8"}),
        (
            "numerics.dequantize",
            "toy_quantizers:build('mxfp8', '')",
            {"recipe": "mxfp8", "dequantize": "toy_objects:hides_its_reason"},
        ),
        ("pickle.quantizer_weights_only", "toy_objects:CannotBeSaved(Element.E4M3)", {}),
        ("pickle.quantizer_weights_only", "toy_objects:CannotBeLoaded(Element.E4M3)", {}),
    ],
)
def test_a_wrapped_error_comes_with_its_reason(run, load, monkeypatch, check, target, keys):
    def here(context, function, hash_seed, **arguments):
        return function(**arguments)

    monkeypatch.setattr("dtypegate.authoring.Context.in_fresh_interpreter", here)
    (finding,) = run(check, load(target, **keys))
    assert "the backend raised:" in finding.message
    assert "OSError: no kernel image" in finding.message


def test_what_inductor_caches_does_not_depend_on_earlier_compilations(run, load, monkeypatch):
    from torch._inductor import config, cpu_vec_isa, utils

    class Found(cpu_vec_isa.VecAVX2):
        """As Inductor remembers an instruction set, once it has compiled anything."""

        def __bool__(self):
            return True

    monkeypatch.setattr(cpu_vec_isa, "valid_vec_isa_list", lambda: [Found()])
    subject = load("toy_objects:plain", "auto")
    with config.patch(fx_graph_cache=False):
        found, (code,) = utils.run_and_get_code(run, "compile.quantizer_bytes", subject)
    assert found == []
    assert "at::vec" not in code


def test_later_compilations_do_not_depend_on_the_check(run, load):
    from torch._inductor import cpu_vec_isa

    probe = cpu_vec_isa.valid_vec_isa_list
    probe.cache_clear()
    assert run("compile.quantizer_bytes", load("toy_objects:plain", "auto")) == []
    assert cpu_vec_isa.valid_vec_isa_list is probe
    assert probe.cache_info().currsize == 0


def test_allow_listing_getattr_hides_nothing(run, load):
    with torch.serialization.safe_globals([getattr]):
        subject = load("toy_objects:ReducesToAMethod(Element.E4M3)")
        (finding,) = run("pickle.quantizer_weights_only", subject)
        assert getattr in torch.serialization.get_safe_globals()
    assert (finding.status, finding.cause) == ("fail", "unsafe-global:builtins.getattr")


def test_checkpoints_load_in_a_fresh_process(tmp_path):
    names = ("Sound", "StoresItsHash", "ReducesToAMethod")
    config = tmp_path / "gate.toml"
    config.write_text(
        "".join(
            f'[[tool.dtypegate.subject]]\nname = "{n}"\ntarget = "toy_objects:{n}(Element.E4M3)"\n'
            for n in names
        )
    )
    results = dtypegate.check(
        config=config, suites=["pickle"], path=[str(Path(__file__).parent)], jobs=1
    )
    sound, stale, unsafe = (r for r in results if r.check == "pickle.quantizer_weights_only")
    assert (sound.status, stale.status, unsafe.status) == ("pass", "fail", "fail")
    assert "toy_objects.Sound" in sound.message
    assert "keeps the hash" in stale.message
    assert "getattr" in unsafe.message

    def exit_status(program):
        return subprocess.run([sys.executable, "-c", program], capture_output=True).returncode

    assert exit_status(stale.repro) == 1
    assert exit_status(stale.repro.replace("StoresItsHash", "Sound")) == 0
