"""The suite as its users meet it: the command, the strategy, and what snapshots keep."""

import json
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import torch
from hypothesis import find, settings

import dtypegate
from dtypegate.authoring import Context, UsageError
from dtypegate_suites.quantizers.strategies import hard_tensors
from dtypegate_suites.suites.numerics.versions import digests
from dtypegate_suites.suites.pickle.quantizer_versions import checkpoints, meaning

HERE = str(Path(__file__).parent)
# A checksum of what release 0.1.0 recorded of each toy.
RELEASED_DIGESTS = {
    "fp8-current:amax_epsilon=1e-4": 2152033945,
    "fp8-block:block=128x128": 3357071386,
    "mxfp4:scale_rule=ceil": 3125521642,
    "nvfp4": 2202781438,
}


def test_a_crash_is_one_failure_with_a_repro(tmp_path):
    target = "toy_quantizers:build('mxfp8', 'aborts_on_empty')"
    options = ["--recipe", "auto", "--suite", "numerics", "--path", HERE, "--format", "json"]
    command = [sys.executable, "-m", "dtypegate", "check", target, "--jobs", "1", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    results = json.loads(done.stdout)["results"]
    (failure,) = (result for result in results if result["status"] not in ("pass", "skip"))
    assert (done.returncode, failure["check"], failure["status"]) == (1, "numerics.empty", "fail")
    assert any(result["message"].startswith("this is mxfp8 (") for result in results)
    assert list(tmp_path.iterdir()) == []
    assert subprocess.run([sys.executable, "-c", failure["repro"]], cwd=tmp_path).returncode


@pytest.mark.parametrize(("check", "shape"), [("output", "128x256"), ("empty", "0x256")])
def test_a_crash_is_neither_tried_again_nor_taken_for_a_refusal(
    run, toy, monkeypatch, check, shape
):
    attempts = []

    def attempt(self, doing, repro, **details):
        attempts.append(doing)
        return shape not in doing

    monkeypatch.setattr(Context, "attempt", attempt)
    assert run(check, toy("mxfp8")) == []
    assert [doing for doing in attempts if shape in doing] == attempts[-1:]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"recipe": "mxfp8:rule=floor"}, "scale_rule"), ({"tolerance": 2.0}, "relative error")],
)
def test_bad_settings_are_refused_before_anything_runs(options, words):
    with pytest.raises(UsageError, match=words):
        dtypegate.check("toy_quantizers:refuses", **{"recipe": "mxfp8", **options})


def test_a_released_waiver_for_what_auto_now_knows_only_warns(tmp_path):
    (config := tmp_path / "gate.toml").write_text(
        """
        [[tool.dtypegate.subject]]
        name = "toy"
        target = "toy_quantizers:build('mxfp8', 'ties_away')"
        recipe = "auto"
        [[tool.dtypegate.waiver]]
        check = "numerics.ties"
        subject = "toy"
        cause = "ties round away from zero, not to even"
        reason = "Baseline"
        """
    )
    results = dtypegate.check(config=config, suites=["numerics"], path=[HERE], jobs=1)
    remarks = [(r.check, r.status) for r in results if r.status not in ("pass", "skip")]
    assert remarks == [("run.stale_waiver", "warn")]
    assert [r.recipe for r in results if r.recipe] == ["mxfp8:ties=away"]


def test_hard_tensors_reach_zero_blocks_in_whole_blocks():
    def is_wanted(x):
        assert x.shape[1] % 32 == 0
        assert x.dtype == torch.float16
        assert x.isfinite().all()
        return x.any() and not x.view(-1, 32).any(1).all()

    strategy = hard_tensors("mxfp4", dtypes=[torch.float16])
    assert is_wanted(find(strategy, is_wanted, settings=settings(database=None, derandomize=True)))


def test_digests_change_where_the_bytes_do(toy):
    sound, again, broken = (digests(toy("mxfp8", t), Context()) for t in ("", "typed", "ties_away"))
    assert sound == again
    assert sound["ties/bfloat16"] != broken["ties/bfloat16"]
    assert sound["zero_tensor/bfloat16"] == broken["zero_tensor/bfloat16"]


@pytest.mark.parametrize("recipe", RELEASED_DIGESTS)
def test_digests_are_those_of_stored_snapshots(toy, recipe):
    found = json.dumps(digests(toy(recipe), Context()), sort_keys=True)
    assert zlib.crc32(found.encode()) == RELEASED_DIGESTS[recipe]


def test_a_checkpoint_changes_meaning_with_the_code_that_reads_it(load, monkeypatch):
    subject = load("toy_objects:Sound(Element.E4M3)")
    saved = checkpoints(subject, Context())
    assert saved.keys() == {"tensor", "quantizer"}
    data, before = saved["quantizer"]["data"], saved["quantizer"]["meaning"]
    assert meaning(subject, Context(), "quantizer", data) == before
    plain = sys.modules["toy_objects"].plain
    monkeypatch.setattr("toy_objects.plain", lambda x, dtype: plain(x, torch.float8_e5m2))
    assert meaning(subject, Context(), "quantizer", data) != before
