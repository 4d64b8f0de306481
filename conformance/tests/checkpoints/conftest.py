import itertools
import sys
from pathlib import Path

import pytest

from dtypegate.authoring import Context, SubjectSpec
from dtypegate_suites.checkpoints.checkpoint import Checkpoint
from dtypegate_suites.suites.checkpoint import SUITE

sys.path.append(str(Path(__file__).parent))

from toy_checkpoints import Toy, decoder


@pytest.fixture(scope="session")
def base():
    return decoder()


@pytest.fixture
def saved(tmp_path):
    numbers = itertools.count()

    def save(toy, shards=1):
        is_toy = isinstance(toy, Toy)
        return toy.save(tmp_path / f"model{next(numbers)}", shards) if is_toy else toy

    return save


@pytest.fixture
def findings(saved):
    """Run the suite in this process. Gives each finding by `check/cause`."""

    def run(toy, base=None, jobs=1):
        spec = SubjectSpec(target=str(saved(toy)), base=base and str(saved(base)))
        subject, context = Checkpoint(spec), Context(jobs=jobs)
        return {
            f"{check.id.partition('.')[2]}/{finding.cause}": finding
            for check in SUITE.checks
            if check.run
            for finding in check.run(subject, context)
        }

    return run


@pytest.fixture
def faults(findings):
    """The status and the members of all that is not a pass or a skip."""

    def run(*arguments, **options):
        return {
            key: (each.status.value, *each.members)
            for key, each in findings(*arguments, **options).items()
            if each.status not in ("pass", "skip")
        }

    return run
