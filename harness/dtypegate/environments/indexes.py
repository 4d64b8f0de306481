"""The user's index settings: the only settings passed to uv, and part of the cache's key.

Others, such as overrides or output files, are meant for the user's own environment.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dtypegate.environments import pip_config, uv_config

_INDEX_VARIABLES = re.compile(
    r"UV_(DEFAULT_INDEX|INDEX|INDEX_URL|EXTRA_INDEX_URL|FIND_LINKS|INDEX_STRATEGY|TORCH_BACKEND"
    r"|CONSTRAINT|BUILD_CONSTRAINT|EXCLUDE_NEWER|NO_BUILD_ISOLATION)"
)
# Each of pip's options, with uv's variables for it. The value is passed in the first variable.
_COUNTERPARTS = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_INDEX", "UV_EXTRA_INDEX_URL"),
    "find-links": ("UV_FIND_LINKS",),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
}


@dataclass(frozen=True)
class Indexes:
    #: The contents of the only config file that uv reads.
    config: dict[str, Any]
    variables: dict[str, str]


def indexes() -> Indexes:
    """The merged settings. Variables override files, and uv's settings override pip's."""
    config = uv_config.from_files()
    variables = {k: v for k, v in sorted(os.environ.items()) if v and _INDEX_VARIABLES.fullmatch(k)}
    taken = _options_in(config)
    has_uv_extras = "extra-index-url" in taken or any(
        map(os.environ.get, _COUNTERPARTS["extra-index-url"])
    )
    pip = {k: v for k, v in pip_config.from_files().items() if k not in taken}
    pip |= pip_config.from_variables()
    for option, names in _COUNTERPARTS.items():
        if not any(map(os.environ.get, names)) and (value := _for_uv(option, pip.get(option, ""))):
            variables[names[0]] = value
    if "UV_INDEX" in variables and not has_uv_extras:
        # pip pools its indexes, whereas uv would stop at the first that knows the name.
        config.setdefault("index-strategy", "unsafe-best-match")
    if uv_config.is_on(pip.get("no-index")) or uv_config.is_on(os.environ.get("UV_NO_INDEX")):
        config["no-index"] = True
    return Indexes(config, variables)


def _options_in(config: dict[str, Any]) -> set[str]:
    """The options that uv's config sets, by pip's names for them."""
    listed = [each for each in config.get("index", ()) if not each.get("explicit")]
    return {*config, *("index-url" if e.get("default") else "extra-index-url" for e in listed)}


def _for_uv(option: str, value: str) -> str:
    if option not in ("index-url", "extra-index-url", "find-links"):
        return os.path.expanduser(value)  # noqa: PTH111
    places = uv_config.anchored(value.split(), Path.cwd())
    if option != "index-url":  # pip passes over a folder that is not there
        places = [each for each in places if not _is_missing(each)]
    return ("," if option == "find-links" else " ").join(places)


def _is_missing(place: str) -> bool:
    if place.startswith("file:"):
        place = url2pathname(urlsplit(place).path)
    return "://" not in place and not os.path.exists(place)  # noqa: PTH110
