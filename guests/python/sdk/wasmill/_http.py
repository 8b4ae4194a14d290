"""Makes `urllib.request` reach the origins that the manifest grants, through wasi:http.

Bodies are held in memory. A request blocks its instance, and the host runs other keys meanwhile.
"""

import io
import urllib.request
from contextlib import suppress
from http.client import HTTPMessage, responses
from typing import Any
from urllib.error import URLError
from urllib.response import addinfourl

from componentize_py_types import Err, Ok
from wit_world.imports import monotonic_clock, outgoing_handler, poll, streams
from wit_world.imports import wasi_http_types as http

# The host owns the connection and its framing.
_SET_FOR_US = {"host", "connection", "content-length", "transfer-encoding"}
_MOST_PER_WRITE = 4096


class Response(addinfourl):
    def __init__(self, body: bytes, headers: HTTPMessage, url: str, code: int) -> None:
        super().__init__(io.BytesIO(body), headers, url, code)
        self.msg = self.reason = responses.get(code, "")


class Handler(urllib.request.BaseHandler):
    # Ahead of the handlers that use sockets.
    handler_order = 400

    def http_open(self, request: urllib.request.Request) -> Response:
        try:
            return _exchange(request)
        except Err as error:
            cause = type(error.value).__name__.partition("_")[2]
            raise URLError(cause or "the method or URL is malformed") from None

    https_open = http_open


def install() -> None:
    """Reaches `urlopen`, and openers that the handler builds itself."""
    init = urllib.request.OpenerDirector.__init__

    def init_with_handler(opener: urllib.request.OpenerDirector) -> None:
        init(opener)
        opener.add_handler(Handler())

    setattr(urllib.request.OpenerDirector, "__init__", init_with_handler)  # noqa: B010
    urllib.request.install_opener(urllib.request.build_opener())


def _exchange(request: urllib.request.Request) -> Response:
    content = _content(request.data)
    outgoing = _head(request, content)
    body = outgoing.body()
    # With no options, whose handle wasmtime would never free. `_wait` keeps the timeout.
    with outgoing_handler.handle(outgoing, None) as future:
        _write(body, content or b"")
        _wait(future, request.timeout)
        outer = future.get()
        assert isinstance(outer, Ok), "it is ready, and is taken only once"
        if isinstance(outer.value, Err):
            raise Err(outer.value.value)
        with outer.value.value as response:
            headers = HTTPMessage()
            with response.headers() as fields:
                for name, value in fields.entries():
                    headers[name] = value.decode("latin-1")
            url = request.full_url
            return Response(_read(response), headers, url, response.status())


def _wait(future: http.FutureIncomingResponse, timeout: object) -> None:
    with future.subscribe() as ready:
        if not isinstance(timeout, (int, float)):
            ready.block()
            return
        with monotonic_clock.subscribe_duration(max(int(timeout * 1e9), 0)) as late:
            if 0 not in poll.poll([ready, late]):
                raise URLError(TimeoutError("timed out"))


def _content(data: Any) -> bytes | None:
    if data is None:
        return None
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    return b"".join(data)


def _head(
    request: urllib.request.Request, content: bytes | None
) -> http.OutgoingRequest:
    fields = [
        (name, str(value).encode("latin-1"))
        for name, value in request.header_items()
        if name.lower() not in _SET_FOR_US
    ]
    if content is not None:
        fields.append(("content-length", b"%d" % len(content)))
    outgoing = http.OutgoingRequest(http.Fields.from_list(fields))
    outgoing.set_method(http.Method_Other(request.get_method()))
    secure = request.type == "https"
    outgoing.set_scheme(http.Scheme_Https() if secure else http.Scheme_Http())
    outgoing.set_authority(request.host)
    outgoing.set_path_with_query("/" + request.selector.removeprefix("/"))
    return outgoing


def _write(body: http.OutgoingBody, content: bytes) -> None:
    # The response or its error says best why a body was not sent.
    with body.write() as stream, suppress(Err):
        for at in range(0, len(content), _MOST_PER_WRITE):
            stream.blocking_write_and_flush(content[at : at + _MOST_PER_WRITE])
    with suppress(Err):
        http.OutgoingBody.finish(body, None)


def _read(response: http.IncomingResponse) -> bytes:
    chunks = []
    with response.consume() as body, body.stream() as stream:
        try:
            while True:
                chunks.append(stream.blocking_read(1 << 16))
        except Err as error:
            if not isinstance(error.value, streams.StreamError_Closed):
                raise URLError("HttpResponseIncomplete") from None
    return b"".join(chunks)
