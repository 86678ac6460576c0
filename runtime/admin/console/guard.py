"""Who may use the console. The agent's own browser is on this machine too, and so is any page it opens."""

import hmac

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..control import MAX_REQUEST_BYTES

API = "/api/"
# Well under the control socket's limit, which counts characters after escaping.
MAX_BODY_BYTES = MAX_REQUEST_BYTES // 4
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "frame-src 'self'; frame-ancestors 'self'; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    """The token travels in a header, and not in a cookie, which every port of 127.0.0.1 would be sent."""

    def __init__(self, app: ASGIApp, token: str, port: int, max_body_bytes: int = MAX_BODY_BYTES) -> None:
        self._app = app
        self._credential = f"Bearer {token}".encode()
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._max_body_bytes = max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["type"] == "http" and (objection := self._objection(scope)):
            status, reason = objection
            # Its body is unread, so the connection cannot be used again.
            refusal = JSONResponse({"error": reason}, status, {"connection": "close"})
            await refusal(scope, receive, with_headers)
        else:
            await self._app(scope, receive, with_headers)

    def _objection(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in self._hosts:
            return 403, f"the console answers only as {self._hosts[0]}"
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "the console takes no requests from other pages"
        if not scope["path"].startswith(API):
            return None  # The page's own files, which hold no data.
        if not hmac.compare_digest(headers.get("authorization", "").encode("latin-1"), self._credential):
            return 401, "Open the link that troupe printed when it started. Each start makes a new one."
        length = headers.get("content-length", "")
        if not length.isdecimal() or int(length) > self._max_body_bytes:
            return (
                413,
                f"a request may hold {self._max_body_bytes:,} bytes at most, and must state its length",
            )
        return None
