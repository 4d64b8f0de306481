"""pip's settings, found as pip finds them. pip itself is often not installed."""

from __future__ import annotations

import configparser
import os
import sys
from pathlib import Path

from dtypegate.files import read_text
from dtypegate.model import limits
from dtypegate.model.errors import UsageError


def from_variables() -> dict[str, str]:
    own = {k.removeprefix("PIP_"): v for k, v in os.environ.items() if k.startswith("PIP_")}
    return {_option(name): value for name, value in own.items() if value}


def from_files() -> dict[str, str]:
    parser = configparser.RawConfigParser()
    parser.optionxform = _option  # type: ignore[assignment]
    for file in filter(os.path.isfile, _files()):
        try:
            parser.read_string(read_text(file, "pip config", limits.CONFIG_BYTES))
        except configparser.Error:  # its message would quote the line, which may hold a password
            raise UsageError(f"pip's config {file} is not valid. Fix it.") from None
    sections = filter(parser.has_section, ("global", "install"))
    return {name: value for each in sections for name, value in parser.items(each) if value}


def _option(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _files() -> list[Path]:
    """pip's config files. A later one overrides an earlier one."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    folders = [*(f"{each}/pip" for each in shared), "/etc", "/Library/Application Support/pip"]
    if not os.path.isfile(chosen):  # noqa: PTH113
        own = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        folders += ["~/.pip", f"{own}/pip", "~/Library/Application Support/pip"]
    files = [f"{folder}/pip.conf" for folder in (*folders, sys.prefix)]
    return [Path(os.path.expanduser(each)) for each in (*files, chosen)]  # noqa: PTH111
