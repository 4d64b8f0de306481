import contextlib
import time
from collections import deque

import pytest

from dtypegate.config.gather import gather_settings
from dtypegate.config.settings import Settings
from dtypegate.engine import batch
from dtypegate.engine.jobs import Job, run_jobs
from dtypegate.engine.pool import Pool
from dtypegate.engine.run import CheckRun
from dtypegate.engine.runner import Runner, interpreter_for
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectInfo, SubjectSpec
from dtypegate.registry import registry
from dtypegate.worker.client import TaskFailed, WorkerDied

HANGS = """
import enum, time
class Kind(enum.IntEnum):
    A = 0
    def __reduce_ex__(self, protocol):
        open("started", "w").close()
        time.sleep(600)
"""


@pytest.fixture
def pool(project):
    project.write(
        "work.py", "def run(code):\n    yield 'before'\n    exec(code)\n    yield 'after'"
    )
    interpreter = interpreter_for(gather_settings(python=project.python))
    with contextlib.closing(Pool(interpreter, timeout=60)) as pool:
        yield pool


def jobs(*codes):
    return deque(Job(code, {"code": code}) for code in codes)


@pytest.mark.parametrize("process", ["fork", "worker", "fresh"])
def test_each_job_gets_its_own_ending(pool, process):
    waiting = jobs("import os; os.abort()", "1 / 0", "pass")
    done = list(run_jobs(pool, "work:run", waiting, process=process))
    assert [(job.items, type(job.error)) for job in done] == [
        (["before"], WorkerDied),
        (["before"], TaskFailed),
        (["before", "after"], type(None)),
    ]


def test_a_job_that_is_tried_again_starts_afresh(pool):
    def retry(job, death):
        job.arguments["code"] = "pass"
        return True

    (job,) = run_jobs(pool, "work:run", jobs("import os; os.abort()"), retry=retry)
    assert (job.items, job.error) == (["before", "after"], None)


def test_a_worker_that_cannot_be_prepared_ends_every_job(pool):
    def prepare(worker):
        raise UsageError("no torch")

    done = run_jobs(pool, "work:run", jobs("1", "2"), prepare=prepare)
    assert [str(job.error) for job in done] == ["no torch", "no torch"]


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("cpu", [("fork", ["lib:a", "lib:b"])]),
        ("cuda", [("worker", ["lib:a"]), ("worker", ["lib:b"])]),
    ],
)
def test_a_worker_on_a_gpu_gets_one_subject_a_call(monkeypatch, device, expected):
    calls = []

    def run_jobs(pool, task, waiting, *, process, **options):
        calls.append((process, [job.key for job in waiting]))
        return waiting

    monkeypatch.setattr(batch, "run_jobs", run_jobs)
    check = next(c for c in registry().checks.values() if c.uses_device and c.process == "fork")
    subjects = [
        SubjectInfo(name=name, kind="quantizer", spec=SubjectSpec(target=name))
        for name in ("lib:a", "lib:b")
    ]
    results = dict(batch.run_batch(None, check, subjects, Settings(device=device)))
    assert (calls, list(results)) == (expected, ["lib:a", "lib:b"])


def test_an_interrupted_run_keeps_what_had_finished_and_blames_nobody(project):
    project.write("slow.py", HANGS)
    settings = gather_settings(["mylib", "slow"], suites=["pickle"], python=project.python, jobs=2)

    def interrupt(done, total, doing):
        deadline = time.monotonic() + 60
        while not (project.folder / "started").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        raise KeyboardInterrupt

    with Runner(settings) as runner:
        run = CheckRun(runner)
        pairs = [pair for pair in run.plan.pairs if pair.check.id == "pickle.roundtrip"]
        with pytest.raises(KeyboardInterrupt):
            run.execute(pairs, interrupt)
    found = [(r.subject, r.status) for r in run.results() if r.status != "skip"]
    assert found == [("mylib:Kind", "pass")]
