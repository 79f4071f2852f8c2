"""A time limit on a whole request, and the hooks by which its HTTP client lets it be watched."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

_SAME_MOMENT = 1.0  # Seconds within which two requests may reach a server in either order.


class TimedRequest(threading.Thread):
    """A request in a thread that can be left behind, since an HTTP client's own timeout bounds only each silence.

    `queue` names a server that may take one request at a time. Waiting there behind others does not count.
    """

    def __init__(self, send: Callable[[], Any], timeout: float, queue: str | None) -> None:
        super().__init__(daemon=True)
        self._send, self._timeout, self._queue = send, timeout, queue
        self._sent_at = self._timed_from = time.monotonic()
        self._message: Any = None
        self._error: BaseException | None = None
        self.body: Any = None
        """The JSON of a response with status 200, where the HTTP client takes hooks."""
        self.stream: Any = None

    def result(self) -> Any:
        self.start()
        while self.is_alive() and (left := self._timed_from + self._timeout - time.monotonic()) > 0:
            self.join(left)
        if self.is_alive():
            with suppress(AttributeError, OSError):  # Hang up, so that the server stops working on the reply.
                self.stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
            raise TimeoutError(f"no whole reply within {self._timeout:g} s; --timeout allows more")
        if self._error:
            raise self._error
        return self._message

    def run(self) -> None:
        try:
            self._message = self._send()
        except BaseException as error:
            self._error = error
            return
        in_flight = [thread for thread in threading.enumerate() if isinstance(thread, TimedRequest)]
        for other in in_flight:
            if self._queue and other._queue == self._queue and other._sent_at >= self._sent_at - _SAME_MOMENT:
                other._timed_from = time.monotonic()


def watch_connection(request: Any) -> None:
    """Only a new connection shows its socket before the response begins, and on a local network one is cheap."""
    timed = cast(TimedRequest, threading.current_thread())

    def trace(event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            timed.stream = details["return_value"]

    request.headers["Connection"] = "close"
    request.extensions["trace"] = trace


def read_response(response: Any) -> None:
    """Servers send reasoning and errors in fields that LangChain leaves out."""
    timed = cast(TimedRequest, threading.current_thread())
    timed.stream = response.extensions.get("network_stream")
    response.read()
    timed.stream = None  # The connection is free for another request.
    with suppress(ValueError, RecursionError):
        timed.body = response.json() if response.status_code == 200 else None
