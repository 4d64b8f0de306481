"""The interface for writing checks. Provisional: it may change in any release.

A check is a generator that runs in a worker process. It takes a subject and a `Context`, yields a
`Finding` for each thing that is wrong, and never prints. Yielding nothing is a pass. A `Suite` of
checks is published through the `dtypegate.suites` entry point.

The host imports the modules that hold check records, and so do workers on Python 3.10 with nothing
installed, so those modules import anything beyond the standard library lazily.
"""

from dtypegate.authoring.context import Context
from dtypegate.authoring.findings import Finding
from dtypegate.authoring.operations import Operation
from dtypegate.authoring.records import Check, Suite, check
from dtypegate.authoring.versions import Change, Comparison, Recording, Saved
from dtypegate.errors import UsageError, unknown
from dtypegate.headers import HeaderEnum, HeaderError, read_enum, read_enums
from dtypegate.results import Status
from dtypegate.subjects.members import integer_of
from dtypegate.subjects.model import EnumSubject, Member, QuantizerSubject, Reference, Subject
from dtypegate.subjects.pairing import Outline, bare_name, counterparts, pair_names
from dtypegate.subjects.references import resolve
from dtypegate.subjects.spec import SubjectInfo, SubjectSpec
from dtypegate.wording import (
    clip,
    count,
    describe,
    headline,
    listing,
    reason_behind,
    reason_side,
    show,
)
from dtypegate.workers.client import WorkerDied
from dtypegate.workers.loaded import subject_named, subjects_of

__all__ = [
    "Change",
    "Check",
    "Comparison",
    "Context",
    "EnumSubject",
    "Finding",
    "HeaderEnum",
    "HeaderError",
    "Member",
    "Operation",
    "Outline",
    "QuantizerSubject",
    "Recording",
    "Reference",
    "Saved",
    "Status",
    "Subject",
    "SubjectInfo",
    "SubjectSpec",
    "Suite",
    "UsageError",
    "WorkerDied",
    "bare_name",
    "check",
    "clip",
    "count",
    "counterparts",
    "describe",
    "headline",
    "integer_of",
    "listing",
    "pair_names",
    "read_enum",
    "read_enums",
    "reason_behind",
    "reason_side",
    "resolve",
    "show",
    "subject_named",
    "subjects_of",
    "unknown",
]
