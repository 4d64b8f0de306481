"""A checkpoint is one more kind of subject: the command, configs, waivers, diff and pytest."""

import json
import os
import subprocess
import sys
import time

import huggingface_hub
import numpy as np
import pytest
from toy_checkpoints import Toy, decoder, quantized, swapped

import dtypegate
from dtypegate.authoring import SubjectSpec, UsageError
from dtypegate.commands.check import run_checks
from dtypegate.config.gather import gather_settings
from dtypegate.model.results import Report
from dtypegate.reports import render
from dtypegate_suites.checkpoints import hub
from dtypegate_suites.checkpoints.kind import CHECKPOINT

DOWN, UP = "model.layers.1.mlp.down_proj", "model.layers.2.mlp.up_proj"
CONFIG = '[tool.dtypegate]\nsubject = [{target = "out", base = "base"}]\n'


@pytest.fixture
def project(base, tmp_path, monkeypatch):
    """`sound`, `out` with swapped nibbles in one layer, and their `base`."""
    monkeypatch.chdir(tmp_path)
    toy = quantized(base, "ct-nvfp4")
    base.save(tmp_path / "base")
    toy.save(tmp_path / "sound", shards=2)
    toy.change(f"{DOWN}.weight_packed", swapped)
    toy.save(tmp_path / "out")
    return tmp_path


def run(*words, module="dtypegate", **options):
    command = [sys.executable, "-m", module, *words]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr and "internal error" not in done.stderr
    return done


def faults_in(done):
    results = json.loads(done.stdout)["results"]
    return {
        (each["status"], each["cause"].partition(":")[0]): each["members"]
        for each in results
        if each["status"] not in ("pass", "skip")
    }


def test_a_checkpoint_that_the_configs_suites_leave_out_is_reported(project):
    (project / "pyproject.toml").write_text(f'{CONFIG}suites = ["sync"]\n')
    done = run("check", "./out")
    assert done.returncode == 2
    assert "no suite in the config's `suites` applies to a checkpoint" in done.stdout


def test_the_command_needs_no_torch(project):
    (project / "torch.py").write_text("raise SystemExit('torch was imported')")
    env = {**os.environ, "PYTHONPATH": str(project)}
    done = run("check", "./out", "--base", "base", "--format", "json", env=env)
    assert (done.returncode, faults_in(done)) == (1, {("fail", "swapped-nibbles"): [DOWN]})
    results = json.loads(done.stdout)["results"]
    assert {(each["suite"], each["subject"]) for each in results} == {("checkpoint", "./out")}
    assert sum(len(each.get("layer_errors", ())) for each in results) == 21
    assert run("check", "out/model.safetensors").returncode == 0
    assert run("check", "base").returncode == 2
    refused = run("check", "out", "-o", "out/config.json")
    assert (refused.returncode, "this run reads it" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("target", "is_one"),
    [
        *((target, True) for target in ("out", "./absent", "x-1.safetensors", "hf:org/name")),
        *((target, False) for target in ("mylib", "mylib:Type", "hf:Type", "pkg/a.py:Type")),
    ],
)
def test_which_targets_are_checkpoints(target, is_one, project):
    (project / "mylib").mkdir()
    assert CHECKPOINT.recognises(SubjectSpec(target=target)) == is_one


def test_a_baseline_waives_only_the_layers_that_fail_today(project, base, monkeypatch):
    (project / "pyproject.toml").write_text(CONFIG)
    monkeypatch.chdir(project / "base")  # paths start from the config
    assert "1 failed" in run("--dtypegate", "-q", module="pytest", cwd=project).stdout
    assert run("init", "--baseline").returncode == 0
    assert run("check").returncode == 0
    toy = quantized(base, "ct-nvfp4")
    for name in (DOWN, UP):
        toy.change(f"{name}.weight_packed", swapped)
    (toy.save(project / "next") / "model.safetensors").replace(project / "out/model.safetensors")
    assert [each.members for each in dtypegate.check() if each.status == "fail"] == [(UP,)]


def test_diff(project, base):
    assert faults_in(run("diff", "sound", "sound", "--format", "json")) == {}
    toy = quantized(base, "ct-nvfp4", but=["model.layers.0.mlp.down_proj"])
    toy.settings["ignore"].append("model.layers.0.mlp.down_proj")
    toy.set(f"{UP}.weight_scale", (0, 0), np.nan)
    toy.save(project / "new")
    expected = {
        ("warn", "format"): ["model.layers.0.mlp.down_proj"],
        ("warn", "values"): [UP],
        ("fail", "nan-scale"): [UP],
    }
    assert faults_in(run("diff", "sound", "new", "--format", "json")) == expected
    assert run("snapshot", "sound", "-o", "old.json").returncode == 0
    assert str(project) not in (project / "old.json").read_text()
    assert faults_in(run("diff", "old.json", "new", "--format", "json")) == expected
    assert run("diff", "sound", "out", "--base", "base").returncode == 1
    (project / "new/model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    assert "model.safetensors is a Git LFS pointer" in run("diff", "new", "sound").stdout


def test_a_fault_of_5000_layers_is_one_entry(tmp_path):
    parts = {"weight": np.zeros((1, 1), np.int8), "weight_scale": np.full((1, 1), np.nan, "f4")}
    tensors = {f"layers.{n}.proj.{k}": v for n in range(5000) for k, v in parts.items()}
    config = quantized(decoder(blocks=1), "ct-int8").config
    results = dtypegate.check(str(Toy(tensors, config).save(tmp_path / "many")))
    assert [len(each.members) for each in results if each.status == "fail"] == [5000]
    for format in ("text", "markdown", "github", "junit"):
        assert len(render(Report("check", results, {}), format)) < 6000


def test_progress_holds_off_the_time_limit(project):
    """With 128 tensors to a stretch, and reads slowed so that all take longer than the limit."""
    toy = quantized(decoder(blocks=1), "fp8")
    toy.tensors |= {f"extra.{n}.bias": np.ones(1, "f4") for n in range(1100)}
    toy.save(project / "long")
    (project / "slow").mkdir()
    (project / "slow" / "sitecustomize.py").write_text(
        "import os, time\n"
        "read = os.preadv\n"
        "def preadv(*given):\n"
        "    time.sleep(0.005)\n"
        "    return read(*given)\n"
        "os.preadv = preadv\n"
    )
    steps, started = [], time.monotonic()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(project / "slow"))
        settings = gather_settings(["long"], timeout=5, jobs=1)
        report = run_checks(settings, lambda *step: steps.append(step[2]))
    assert time.monotonic() - started > 5
    assert report.exit_status == 0
    assert "MiB, reading values" in steps


def test_the_hub(tmp_path, monkeypatch):
    asked = []

    def download(repository, revision, allow_patterns, ignore_patterns):
        asked.append((repository, revision, allow_patterns[0]))
        if repository == "org/absent":
            raise OSError("404 Not Found")
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert hub.download("hf:org/name/unet@v1") == tmp_path / "unet"
    assert asked == [("org/name", "v1", "unet/*.safetensors")]
    with pytest.raises(UsageError, match=r"cannot download hf:org/absent: .*404"):
        hub.download("hf:org/absent")
