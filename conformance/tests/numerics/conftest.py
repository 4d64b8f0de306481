import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from dtypegate.authoring import Context, SubjectInfo, SubjectSpec, subject_named
from dtypegate.causes import is_cause_of
from dtypegate_suites import SUITES

torch = pytest.importorskip("torch")

CHECKS = {check.id: check for suite in SUITES for check in suite.checks}
# What a baseline of release 0.1.0 holds for each subject and check. It must go on covering them.
RELEASED = json.loads(Path(__file__).with_name("released_causes.json").read_text())


@pytest.fixture(autouse=True)
def toys_on_one_thread(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def load():
    """A subject of its own for each call, since some toys keep state."""

    def load(target, recipe=None, **keys):
        keys.setdefault("match", None if recipe else "values")
        spec = SubjectSpec(target=target, recipe=recipe, name=f"subject {next(numbers)}", **keys)
        return subject_named(spec.to_json(), spec.label)

    return load


numbers = iter(range(sys.maxsize))


@pytest.fixture
def toy(load):
    def toy(recipe, trait="", declared=None, **keys):
        return load(f"toy_quantizers:build({recipe!r}, {trait!r})", declared or recipe, **keys)

    return toy


@pytest.fixture
def run():
    """The findings of one check, called in this process."""

    def run(check, subject, device="cpu"):
        record = CHECKS[check if "." in check else f"numerics.{check}"]
        info = SubjectInfo(
            name=subject.name, kind="quantizer", spec=subject.spec, family=subject.family
        )
        if record.skip_reason and record.suite == "numerics" and record.skip_reason(info):
            return []
        found = list(record.run(subject, Context(device=device)))
        faults = [f.to_result(record, "") for f in found if f.status in ("fail", "warn")]
        assert all(re.fullmatch(r"[a-z0-9-]+(:\S.*)?", fault.cause) for fault in faults)
        spec = subject.spec
        key = " ".join(str(part) for part in (spec.target, spec.recipe, spec.dequantize) if part)
        for sentence in RELEASED.get(key, {}).get(record.id, ()) if not spec.tolerance else ():
            assert any(is_cause_of(sentence, replace(f, message="")) for f in faults), sentence
        return found

    return run


@pytest.fixture
def statuses(run):
    """For each numerics check that has something to say, its statuses.

    The two checks of large tensors take as long as all the rest, so they run only on request.
    """

    def statuses(subject, only=None, large=False):
        own = [c for c in CHECKS.values() if c.suite == "numerics" and c.run and not c.device]
        names = [check.id.removeprefix("numerics.") for check in own]
        names = [name for name in names if large or name not in ("large", "model_sizes")]
        found = {
            name: {str(f.status) for f in run(name, subject)} - {"pass"} for name in only or names
        }
        for optional in found.keys() & {"dequantize", "ranks", "guards"}:
            found[optional] -= {"skip"}
        return {name: each for name, each in found.items() if each}

    return statuses


@pytest.fixture
def repro_fails():
    """Whether a program would exit with a status other than 0."""

    def repro_fails(program):
        assert "dtypegate" not in program
        code = compile(program, "repro", "exec")
        try:
            exec(code, {})
        except SystemExit as stop:
            return bool(stop.code)
        except (NameError, ImportError):
            raise
        except Exception:
            return True
        finally:
            torch.set_deterministic_debug_mode("default")
            torch.set_default_dtype(torch.float32)
        return False

    return repro_fails
