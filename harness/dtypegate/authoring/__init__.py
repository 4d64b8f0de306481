"""The interface for writing checks. Provisional: it may change in any release.

A check is a generator that runs in a worker process. It takes a subject and a `Context`, yields a
`Finding` for each thing that is wrong, and never prints. Yielding nothing is a pass. A `Suite` of
checks is published through the `dtypegate.suites` entry point.

The host imports the modules that hold check records, and so do workers on Python 3.10 with nothing
installed, so those modules import anything beyond the standard library lazily.
"""

from dtypegate.files import read_text
from dtypegate.headers import HeaderEnum, HeaderError, read_enum, read_enums
from dtypegate.headers.expressions import Computed, compute, identifiers
from dtypegate.headers.switches import Switch, read_switches
from dtypegate.model.checks import Check, Suite, check
from dtypegate.model.comparisons import Change, Comparison, Recording, Saved
from dtypegate.model.dtype_names import are_different_dtypes, are_dtypes
from dtypegate.model.errors import UsageError, unknown
from dtypegate.model.file_target import FileTarget
from dtypegate.model.findings import Finding
from dtypegate.model.kinds import SubjectKind
from dtypegate.model.operations import Operation
from dtypegate.model.results import CUDA_FAULT, IDENTITY, PUT_OFF, Status
from dtypegate.model.spec import SubjectInfo, SubjectSpec
from dtypegate.model.subjects import EnumSubject, Member, QuantizerSubject, Reference, Subject
from dtypegate.model.wording import (
    clip,
    count,
    describe,
    headline,
    listing,
    reason_behind,
    reason_side,
    show,
)
from dtypegate.source_files import Borrowed, SourceEnum, Unresolved, enums_in_file, table_in_file
from dtypegate.source_files.bound import bound_enums
from dtypegate.worker.client import WorkerDied
from dtypegate.worker.context import Context
from dtypegate.worker.places import place_of
from dtypegate.worker.server import report_progress
from dtypegate.worker.subjects.loaded import subject_named, subjects_of
from dtypegate.worker.subjects.members import integer_of
from dtypegate.worker.subjects.pairing import (
    Naming,
    Outline,
    bare_name,
    counterparts,
    find_naming,
    pair_names,
)
from dtypegate.worker.subjects.references import locate, resolve

__all__ = [
    "CUDA_FAULT",
    "IDENTITY",
    "PUT_OFF",
    "Borrowed",
    "Change",
    "Check",
    "Comparison",
    "Computed",
    "Context",
    "EnumSubject",
    "FileTarget",
    "Finding",
    "HeaderEnum",
    "HeaderError",
    "Member",
    "Naming",
    "Operation",
    "Outline",
    "QuantizerSubject",
    "Recording",
    "Reference",
    "Saved",
    "SourceEnum",
    "Status",
    "Subject",
    "SubjectInfo",
    "SubjectKind",
    "SubjectSpec",
    "Suite",
    "Switch",
    "Unresolved",
    "UsageError",
    "WorkerDied",
    "are_different_dtypes",
    "are_dtypes",
    "bare_name",
    "bound_enums",
    "check",
    "clip",
    "compute",
    "count",
    "counterparts",
    "describe",
    "enums_in_file",
    "find_naming",
    "headline",
    "identifiers",
    "integer_of",
    "listing",
    "locate",
    "pair_names",
    "place_of",
    "read_enum",
    "read_enums",
    "read_switches",
    "read_text",
    "reason_behind",
    "reason_side",
    "report_progress",
    "resolve",
    "show",
    "subject_named",
    "subjects_of",
    "table_in_file",
    "unknown",
]
