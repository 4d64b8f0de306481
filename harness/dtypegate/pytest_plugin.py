"""The pytest plugin's hooks. Every pytest run loads this module, so it imports ours lazily."""

from __future__ import annotations

import sys

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dtypegate", "checks on dtype enums and quantizers")
    group.addoption(
        "--dtypegate",
        action="store_true",
        help="Add a test for each subject and check of [tool.dtypegate].",
    )
    group.addoption(
        "--dtypegate-benchmarks",
        action="store_true",
        help="Add a pytest-benchmark test for each operation of those subjects.",
    )
    group.addoption(
        "--dtypegate-config",
        metavar="FILE",
        help="Read [tool.dtypegate] here, not in pyproject.toml.",
    )
    group.addoption("--dtypegate-profile", metavar="NAME", help="Use a shipped config.")


def pytest_configure(config: pytest.Config) -> None:
    flags = ("dtypegate", "dtypegate_benchmarks", "dtypegate_config", "dtypegate_profile")
    if any(map(config.getoption, flags)):
        from dtypegate.testing.collection import ConfigPlugin

        config.pluginmanager.register(ConfigPlugin(config), "dtypegate-config")


def pytest_pycollect_makeitem(
    collector: pytest.Collector, name: str, obj: object
) -> pytest.Collector | None:
    testing = sys.modules.get("dtypegate.testing")
    if testing is None or type(obj) is not testing.Declaration:
        return None
    from dtypegate.testing.collection import DeclaredTests

    return DeclaredTests.from_parent(collector, name=name, declaration=obj)
