import dataclasses
import json
import re
from pathlib import Path

import pytest

from dtypegate.causes import is_cause_of

# By run and check: what release 0.1.0 stored for a fault, and the subjects that it had it for.
RELEASED = json.loads(Path(__file__).with_name("released_causes.json").read_text("utf-8"))
_ID = re.compile(r"[a-z]+(-[a-z]+)*(:\S.*)?", re.DOTALL)
_PLACE = re.compile(r"/\S*/|\.(h|cuh|py)\b")


def _faults(results):
    faults = [result for result in results if result.status in ("fail", "warn")]
    assert faults
    return faults


@pytest.fixture(scope="session")
def malformed_causes():
    """The causes that are no id, hold a path, or would cover another cause of their check."""

    def find(results):
        causes = {(fault.check, fault.cause) for fault in _faults(results)}
        detailed = {(check, cause.partition(":")[0]) for check, cause in causes if ":" in cause}
        malformed = {
            each for each in causes if not _ID.fullmatch(each[1]) or _PLACE.search(each[1])
        }
        return malformed | (causes & detailed)

    return find


@pytest.fixture(scope="session")
def mismatched_waivers():
    """The released causes that do not cover exactly one of their subject's causes today."""

    def find(run, results):
        # Without its message, a result can be matched only through the table.
        faults = [dataclasses.replace(fault, message="") for fault in _faults(results)]
        mismatched = {}
        for check, causes in RELEASED[run].items():
            for stored, subjects in causes.items():
                for subject in subjects:
                    own = (
                        each for each in faults if (each.check, each.subject) == (check, subject)
                    )
                    covered = {each.cause for each in own if is_cause_of(stored, each)}
                    if len(covered) != 1:
                        mismatched[check, subject, stored] = covered
        return mismatched

    return find
