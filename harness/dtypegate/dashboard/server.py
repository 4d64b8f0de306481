"""Serving the site to this machine alone."""

from __future__ import annotations

import functools
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO

from dtypegate.model.errors import UsageError

LOOPBACK = "127.0.0.1"


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self) -> BinaryIO | None:
        # A page from elsewhere could point its own host name at this machine, and read the site.
        if self.headers.get("Host", "").partition(":")[0] not in (LOOPBACK, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN, f"Open this site at {LOOPBACK}")
            return None
        return super().send_head()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def listen(folder: Path, port: int) -> ThreadingHTTPServer:
    """Port 0 stands for any free one."""
    try:
        return ThreadingHTTPServer((LOOPBACK, port), functools.partial(_Handler, directory=folder))
    except OSError as error:
        raise UsageError(
            f"cannot serve on port {port}: {error.strerror}. Name another with --port."
        ) from None
