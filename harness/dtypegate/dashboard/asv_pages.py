"""Adapting asv's pages to need no network and no server, and to fit a phone."""

from __future__ import annotations

import json
import re
from pathlib import Path, PurePosixPath
from xml.sax.saxutils import escape

from dtypegate.dashboard.asv_bridge import COMMIT_MARK
from dtypegate.dashboard.markup import VIEWPORT
from dtypegate.dashboard.series import Series
from dtypegate.dashboard.steps import THRESHOLD
from dtypegate.model.errors import UsageError

ASSETS = Path(__file__).with_name("assets")

_REMOTE_TAG = re.compile(r'<(script|link)\b[^>]*\b(?:src|href)="((?:https?:)?//[^"]+)"[^>]*>')
_LINK_IN_FEED = re.compile(f'&lt;a href="{COMMIT_MARK}([^"]*)"&gt;(.*?)&lt;/a&gt;')
_OUR_TAGS = f"""
{VIEWPORT}
<script src="data.js"></script>
<script src="../assets/offline.js"></script>
<script src="../assets/asv.js"></script>
<link rel="stylesheet" href="../assets/asv.css">
"""


def adapt_pages(series: Series, site: Path) -> None:
    """`site` is what asv has published of the series. It must lie beside a copy of `ASSETS`."""
    files = {
        path.relative_to(site).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(site.rglob("*.json"))
    }
    addresses = {run.label: url for run in series.runs if (url := series.address_of(run))}
    facts = {"axis": series.axis, "threshold": THRESHOLD, "mark": COMMIT_MARK, "links": addresses}
    (site / "data.js").write_text(
        f"const siteFiles = {json.dumps(files)};\nconst series = {json.dumps(facts)};\n"
    )

    index = site / "index.html"
    page = _REMOTE_TAG.sub(_local_tag, index.read_text(encoding="utf-8"))
    index.write_text(page.replace("</head>", f"{_OUR_TAGS}</head>"), encoding="utf-8")
    (site / "error.html").unlink(missing_ok=True)  # shown only when a remote script fails to load

    def mended(link: re.Match[str]) -> str:
        url = addresses.get(link[1])
        return link[0].replace(COMMIT_MARK + link[1], escape(url)) if url else link[2]

    feed = site / "regressions.xml"
    feed.write_text(_LINK_IN_FEED.sub(mended, feed.read_text(encoding="utf-8")), encoding="utf-8")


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
