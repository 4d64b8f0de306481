"""Renderers. Each format is a module here with `render(report) -> str`."""

from __future__ import annotations

import importlib

from dtypegate.config.settings import Format
from dtypegate.model.results import Report


def render(report: Report, format: Format) -> str:
    rendered: str = importlib.import_module(f"{__name__}.{format}").render(report)
    return rendered
