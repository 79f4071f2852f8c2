"""A read-only server on 127.0.0.1."""

import json
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from careb.core.errors import CarebError, InputError
from careb.viewer.page import page
from careb.viewer.site import Site

DEFAULT_PORT = 8765


class Viewer(ThreadingHTTPServer):
    def __init__(self, site: Site, port: int | None = None) -> None:
        self.site, self.page, self.busy = site, page(site.index()["title"]), threading.Lock()
        problem = ""
        for candidate in (DEFAULT_PORT, 0) if port is None else (port,):
            try:
                super().__init__(("127.0.0.1", candidate), _Handler)
            except (OSError, OverflowError) as error:
                problem = getattr(error, "strerror", str(error))
            else:
                return
        raise InputError(f"Cannot serve on port {port}: {problem}. Choose another --port, or leave it out.")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        # Another site can point its own name at 127.0.0.1, but cannot make the browser send ours as the Host.
        if self.headers.get("Host", "").partition(":")[0].lower() not in ("127.0.0.1", "localhost"):
            self._send(HTTPStatus.FORBIDDEN, b"Open this viewer at 127.0.0.1 or localhost.", "text/plain")
            return
        url = urlsplit(self.path)
        if url.path == "/":
            self._send(HTTPStatus.OK, self.server.page, "text/html")
        elif url.path == "/data" and (found := self._data(url.query)) is not None:
            data, etag = found
            self._send(HTTPStatus.OK, data.encode(), "application/json", etag)
        else:
            self._send(HTTPStatus.NOT_FOUND, b"There is no such page.", "text/plain")

    def _data(self, query: str) -> tuple[str, str] | None:
        """The JSON, and the ETag of its source, by which the page knows when its cache is stale."""
        try:
            key = tuple(json.loads(parse_qs(query)["key"][0]))
        except (KeyError, ValueError, TypeError, RecursionError):
            return None
        with self.server.busy:
            etag = self.server.site.etag_of(key)
            try:
                data = self.server.site.get(key)
            except CarebError as error:
                data = json.dumps({"error": str(error)})
            except Exception as error:  # With no answer, the page would say that the server has stopped.
                data = json.dumps({"error": f"This could not be read ({error!r:.200})."})
        return None if data is None else (data, etag)

    def _send(self, status: HTTPStatus, body: bytes, kind: str, etag: str = "") -> None:
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            if etag:
                self.send_header("ETag", f'"{etag}"')
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cross-Origin-Resource-Policy", "same-origin")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth a line each."""
