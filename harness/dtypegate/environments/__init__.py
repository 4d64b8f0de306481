"""Sources, such as a release or a git ref, and the interpreters in which they run."""

from dtypegate.environments.between import sources_between
from dtypegate.environments.environment import (
    Environment,
    current,
    describe_pair,
    prepare,
    prepare_pair,
)
from dtypegate.environments.sources import Source, parse_source
from dtypegate.environments.uv import InstallError

__all__ = [
    "Environment",
    "InstallError",
    "Source",
    "current",
    "describe_pair",
    "parse_source",
    "prepare",
    "prepare_pair",
    "sources_between",
]
