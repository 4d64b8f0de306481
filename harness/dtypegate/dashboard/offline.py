"""Making a site that asv has published work with no network, and with no server."""

from __future__ import annotations

import json
import re
from pathlib import Path, PurePosixPath

from dtypegate.model.errors import UsageError

ASSETS = Path(__file__).with_name("assets")

_REMOTE_TAG = re.compile(r'<(script|link)\b[^>]*\b(?:src|href)="((?:https?:)?//[^"]+)"[^>]*>')
_OUR_TAGS = """
<script src="data.js"></script>
<script src="../assets/offline.js"></script>
<link rel="stylesheet" href="../assets/asv.css">
"""


def make_offline(site: Path) -> None:
    """The site must lie beside a copy of `ASSETS`."""
    files = {
        path.relative_to(site).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(site.rglob("*.json"))
    }
    (site / "data.js").write_text(f"const siteFiles = {json.dumps(files)};\n")

    index = site / "index.html"
    page = _REMOTE_TAG.sub(_local_tag, index.read_text(encoding="utf-8"))
    index.write_text(page.replace("</head>", f"{_OUR_TAGS}</head>"), encoding="utf-8")


def _local_tag(tag: re.Match[str]) -> str:
    remote = PurePosixPath(tag[2])
    library = re.sub(r"(-[\d.]*\d)?(\.min)?$", "", remote.stem)
    name = f"{library}.min{remote.suffix}"
    if not (ASSETS / "vendor" / name).is_file():
        raise UsageError(
            f"this version of asv loads {remote.name}, of which dtypegate has no copy. "
            "Upgrade dtypegate, or run `pip install asv==0.6.6`."
        )
    if tag[1] == "link":
        return f'<link rel="stylesheet" href="../assets/vendor/{name}">'
    return f'<script src="../assets/vendor/{name}">'
